"""Fits a tone with Fourier features. In bfloat16 its angles are silently wrong."""

import torch
from torch import nn


class FourierFeatures(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.register_buffer("frequencies", torch.linspace(1, 900, count)[None])

    def forward(self, time):
        angles = time @ self.frequencies
        return torch.cat([angles.sin(), angles.cos()], -1)


torch.manual_seed(0)
time = torch.rand(512, 1)
tone = torch.sin(436 * time)
model = nn.Sequential(FourierFeatures(32), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(300):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(time), tone)
    loss.backward()
    optimizer.step()
print(f"loss: {loss.item():.6f}")
