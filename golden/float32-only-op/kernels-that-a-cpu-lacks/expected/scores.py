import torch

layer = torch.nn.Linear(4, 4)


def quantiles(x):
    with torch.autocast("cpu"):
        return torch.special.ndtri(layer(x).sigmoid().float())


def agreement(x):
    with torch.autocast("cpu"):
        return torch.dot(layer(x)[0], torch.ones(4))


def agreement_on_gpu(x):
    with torch.autocast("cuda"):
        return torch.dot(layer(x)[0], torch.ones(4))
