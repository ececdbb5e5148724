"""Tells recordings apart by the covariance of their channels. In float16 it overflows."""

import torch
from torch import nn


class Covariance(nn.Module):
    def forward(self, x):
        gram = x.transpose(1, 2) @ x
        return gram.flatten(1) / x.shape[1]


torch.manual_seed(0)
labels = torch.arange(8) % 2
recordings = 30 * torch.randn(8, 512, 64)
recordings[labels == 1, :, :32] *= 0.5
model = nn.Sequential(nn.Linear(64, 8), Covariance(), nn.LayerNorm(64), nn.Linear(64, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(200):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(recordings), labels)
    loss.backward()
    optimizer.step()
print(f"loss: {loss.item():.4f}")
