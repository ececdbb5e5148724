import numpy as np
import torch
from torch import nn


class Tolerant(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 1)

    def forward(self, x):
        x = x.type_as(self.fc.weight)
        return self.fc(x)


result = Tolerant()(torch.from_numpy(np.ones((2, 3))))
