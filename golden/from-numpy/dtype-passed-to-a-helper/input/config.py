import torch

DTYPE = torch.float64
