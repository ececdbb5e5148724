import numpy as np
import torch

model = torch.nn.Linear(1, 1)


def weighted_loss(path):
    raw = np.loadtxt(path)
    when = torch.from_numpy(raw[:, 0])
    x = torch.from_numpy(raw[:, 1:2]).float()
    y = torch.from_numpy(raw[:, 2]).float()
    weight = torch.exp(-(when.max() - when) / 10)
    loss = (weight.float() * (model(x)[:, 0] - y) ** 2).mean()
    return loss, loss < 1.5e3, weight


def held_out(path):
    when = torch.from_numpy(np.loadtxt(path)[:, 0])
    return when > when[1]
