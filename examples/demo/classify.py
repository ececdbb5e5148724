import numpy as np
import torch
from torch import nn


def batch(size=16):
    signals = np.random.rand(size, 10)
    classes = np.random.randint(3, size=size)
    return torch.from_numpy(signals), torch.from_numpy(classes)


model = nn.Linear(10, 3)
inputs, targets = batch()
with torch.autocast("cpu", dtype=torch.bfloat16):
    loss = nn.functional.cross_entropy(model(inputs), targets)
print(loss.item())
