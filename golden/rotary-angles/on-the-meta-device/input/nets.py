import torch
from torch import nn


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rates", torch.ones(1, 2))

    def forward(self, positions):
        angles = positions[:, None].float() @ self.rates
        return angles.cos()


with torch.device("meta"):
    SHAPE = Rotary()(torch.arange(600)).shape
