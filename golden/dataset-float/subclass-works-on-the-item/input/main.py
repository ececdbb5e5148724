import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
class Base(Dataset):
    def __init__(self): self.x = np.random.rand(9, 4)
    def __len__(self): return 9
    def __getitem__(self, i): return self.x[i], 0
class Aug(Base):
    def __getitem__(self, i):
        x, y = super().__getitem__(i)
        return x[::-1].copy(), y
for x, y in DataLoader(Aug()):
    nn.Linear(4, 1)(x)
