import numpy as np
import torch
from torch import nn


def to_device(array):
    return torch.from_numpy(array).to("cpu")


model = nn.Linear(3, 2)
features = to_device(np.random.randn(4, 3))
classes = to_device(np.random.randint(0, 2, size=4))
loss = nn.functional.cross_entropy(model(features), classes)
