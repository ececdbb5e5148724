import torch
from torch import nn


def loss_of(model, x, y):
    with torch.autocast("cpu"):
        p = model(x)
    return nn.BCELoss()(p.float(), y.float())
