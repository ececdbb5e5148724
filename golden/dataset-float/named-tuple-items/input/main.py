import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
from collections import namedtuple
It = namedtuple("It", "x y")
class D(Dataset):
    def __getitem__(self, i): return It(np.random.rand(4), 1)
for b in DataLoader(D()):
    nn.Linear(4, 2)(b.x)
