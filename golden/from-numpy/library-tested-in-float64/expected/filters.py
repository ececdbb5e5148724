import numpy as np
import torch
from torch import nn


class Smooth(nn.Module):
    def forward(self, x):
        kernel = torch.from_numpy(np.full((3, 3), 1 / 3)).to(x.dtype)
        return x @ kernel


class Taper(nn.Module):
    def forward(self, x):
        return x * torch.from_numpy(np.hanning(3))


def predict():
    return nn.Linear(3, 1)(torch.from_numpy(np.random.rand(2, 3)).float())
