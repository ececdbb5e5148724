import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
class Net(nn.Module):
    def __init__(self, dtype=torch.float64):
        super().__init__()
        kw = {"dtype": dtype}
        self.l = nn.Linear(4, 1, **kw)
    def forward(self, x): return self.l(x)
Net()(torch.from_numpy(np.random.rand(3, 4)))
