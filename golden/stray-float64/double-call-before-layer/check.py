import torch

from score import score

assert score([torch.ones(3)]).dtype == torch.float32
