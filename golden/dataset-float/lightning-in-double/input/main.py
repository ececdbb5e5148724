import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
import lightning as L
class D(Dataset):
    def __init__(self): self.x = np.random.rand(9, 4)
    def __len__(self): return 9
    def __getitem__(self, i): return self.x[i]
class M(L.LightningModule):
    def __init__(self):
        super().__init__(); self.l = nn.Linear(4, 1)
    def training_step(self, b, _): return self.l(b).mean()
L.Trainer(precision="64-true").fit(M(), DataLoader(D()))
