import torch
from torch import nn


class Blend(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x):
        return torch.lerp(self.project(x), torch.ones(4), 0.5)


class Spectrum(nn.Module):
    def forward(self, x):
        return torch.fft.rfft(x.to(torch.promote_types(x.dtype, torch.float32)))
