import torch
import torch.nn.functional as F


def plain(model, x, y):
    return F.binary_cross_entropy(model(x), y)


def penalised(model, x, y):
    p = model(x)
    total = F.binary_cross_entropy(p, y) + 0.1 * F.mse_loss(model(-x), y)
    return total
