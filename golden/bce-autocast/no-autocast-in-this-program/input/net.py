import torch
import torch.nn.functional as F


def loss_of(model, x, y):
    return F.binary_cross_entropy(model(x).sigmoid(), y)
