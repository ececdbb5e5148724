import torch


def saliency(model, x: torch.Tensor):
    model(x).sum().backward()
    return x.grad
