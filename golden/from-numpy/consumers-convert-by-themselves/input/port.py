import numpy as np
import torch
from torch import nn

layer = nn.Linear(2, 2)
with torch.no_grad():
    layer.weight.copy_(torch.from_numpy(np.eye(2)))
    layer.bias[:] = torch.from_numpy(np.ones(2))
layer.load_state_dict({"bias": torch.from_numpy(np.zeros(2))}, strict=False)
