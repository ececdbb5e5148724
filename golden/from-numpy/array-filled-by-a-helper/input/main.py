import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
class Env:
    def __init__(self):
        self.obs = np.zeros(4)
        self.view = torch.from_numpy(self.obs)
    def step(self): np.add(self.obs, 1, out=self.obs)
buf = np.zeros(4)
t = torch.from_numpy(buf)
def fill(b): b[:] = 1
fill(buf)
print(t.sum())
w = np.zeros(4)
torch.from_numpy(w).normal_()
print(w)
z = np.zeros((4, 4))
nn.init.xavier_uniform_(torch.from_numpy(z))
print(z)
