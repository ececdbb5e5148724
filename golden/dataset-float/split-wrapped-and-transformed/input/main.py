import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
from torchvision import transforms as T
class Raw(Dataset):
    def __init__(self): self.x = np.random.rand(9, 8, 8, 3)
    def __len__(self): return 9
    def __getitem__(self, i): return self.x[i], 0
class Map(Dataset):
    def __init__(self, ds, tf): self.ds, self.tf = ds, tf
    def __getitem__(self, i):
        x, y = self.ds[i]
        return self.tf(x), y
tr, va = torch.utils.data.random_split(Raw(), [7, 2])
for x, y in DataLoader(Map(tr, T.ToTensor())):
    nn.Conv2d(3, 1, 1)(x)
