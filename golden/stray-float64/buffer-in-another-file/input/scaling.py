import torch


def spread():
    return torch.tensor([0.5, 2.0], dtype=torch.float64)
