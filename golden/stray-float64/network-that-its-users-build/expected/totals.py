import numpy as np
import torch
from torch import nn


class Totals(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 3)

    def forward(self, x):
        out = self.head(x.to(self.head.weight.dtype).cumsum(0))
        return torch.linalg.vecdot(out, torch.from_numpy(np.hanning(3)).to(self.head.weight.dtype))
