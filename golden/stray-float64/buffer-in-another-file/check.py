import torch

from net import Net

assert Net()(torch.ones(1, 2)).dtype == torch.float32
