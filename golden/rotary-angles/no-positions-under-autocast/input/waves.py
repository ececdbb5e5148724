import torch
from torch import nn


class Waves(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rates", torch.rand(1, 4))
        self.register_buffer("table", (torch.arange(4.0)[:, None] @ self.rates).sin())
        self.project = nn.Linear(4, 4)

    def forward(self, x, positions):
        with torch.autocast(x.device.type, enabled=False):
            angles = positions[:, None].float() @ self.rates
        return angles.cos() * torch.sin(self.project(x) @ self.table)
