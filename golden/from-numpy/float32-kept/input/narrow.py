import numpy as np
import torch
from torch import nn

base = np.random.rand(2, 3).astype("float32")
layer = nn.Linear(3, 1)
outputs = [
    layer(torch.from_numpy(base * 2.0 + np.pi)),
    layer(torch.from_numpy(np.clip(base - base.mean(), 0, 1))),
    layer(torch.from_numpy(np.where(base > 0.5, base, 0.0))),
    layer(torch.from_numpy(np.zeros_like(base))),
    layer(torch.tensor(np.random.rand(2, 3).tolist())),
]
