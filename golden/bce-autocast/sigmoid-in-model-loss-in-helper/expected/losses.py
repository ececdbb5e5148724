import torch
import torch.nn.functional as F


def plain(model, x, y):
    bce_input = model(x)
    with torch.autocast(bce_input.device.type, enabled=False):
        return F.binary_cross_entropy(bce_input.float(), y.float())


def penalised(model, x, y):
    p = model(x)
    with torch.autocast(p.device.type, enabled=False):
        bce_term = F.binary_cross_entropy(p.float(), y.float())
    total = bce_term + 0.1 * F.mse_loss(model(-x), y)
    return total
