import numpy as np
import torch

from base import Table


class Sensors(Table):
    def __init__(self, labelled):
        self.rows = np.random.uniform(size=(4, 3))
        self.faults = np.random.randint(2, size=4) if labelled else None

    def __getitem__(self, i):
        if self.faults is None:
            return torch.as_tensor(self.rows[i], dtype=torch.float32)
        return torch.as_tensor(self.rows[i], dtype=torch.float32), self.faults[i]
