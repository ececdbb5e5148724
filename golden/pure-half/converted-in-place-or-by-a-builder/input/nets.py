import torch


def small():
    return torch.nn.Linear(2, 1).to(dtype=torch.bfloat16)
