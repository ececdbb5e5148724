import torch

from port import layer

assert layer(torch.ones(2)).tolist() == [1.0, 1.0]
