"""Fits a curve with a small MLP. As written it crashes: NumPy makes float64, the model is float32.

See that the migration fixes it, and that it then trains alike in bfloat16:

    ampfix verify -- train.py
"""

import numpy as np
import torch
from torch import nn

points = np.random.rand(512, 2)
heights = np.sin(3 * points[:, :1]) + points[:, 1:]
inputs = torch.from_numpy(points)
targets = torch.from_numpy(heights)

model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for step in range(200):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.4f}")
