import torch


def route(expert, x, chosen):
    out = torch.zeros_like(x)
    out[chosen] = expert(x[chosen])
    return out
