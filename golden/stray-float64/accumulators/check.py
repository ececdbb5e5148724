import torch

from metrics import mean

assert mean.dtype == torch.float64
