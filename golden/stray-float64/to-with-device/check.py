import torch

from move import normalise

assert normalise(torch.rand(2, 3), "cpu").dtype == torch.float32
