import torch
from torch import nn

norm = nn.LayerNorm(3)


def normalise(batch, device):
    return norm(batch.to(device, torch.double))
