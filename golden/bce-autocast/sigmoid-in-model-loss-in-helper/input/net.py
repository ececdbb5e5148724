import torch
from torch import nn

import losses


def build(device):
    return nn.Sequential(nn.Linear(3, 1, device=device), nn.Sigmoid())


@torch.autocast("cuda")
def both(model, x, y):
    return losses.plain(model, x, y) + losses.penalised(model, x, y)
