import torch
from torch import nn


class Rotary(nn.Module):
    def __init__(self, width, base=10000.0):
        super().__init__()
        self.register_buffer("rates", base ** (-torch.arange(0, width, 2).float() / width), persistent=False)

    def forward(self, positions):
        rates = self.rates[None, :, None].float().expand(len(positions), -1, 1)
        with torch.autocast(rates.device.type, enabled=False):
            angles = (rates @ positions[:, None, :].float()).transpose(1, 2)
        angles = torch.cat([angles, angles], dim=-1)
        return angles.cos(), angles.sin()
