import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
class D(Dataset):
    def __init__(self): self.x = np.random.rand(9, 4)
    def __getitem__(self, i): return self.x[i], 1
class W(Dataset):
    def __init__(self, d): self.d = d
    def __getitem__(self, i):
        x, y = self.d[i]
        return torch.from_numpy(x), y
for x, y in DataLoader(W(D())):
    nn.Linear(4, 1)(x)
