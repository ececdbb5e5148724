import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
import pytorch_lightning as pl
class D(Dataset):
    def __init__(self, df): self.x, self.c, self.y = df[NUM].values, df[CAT].values, df["y"].values
    def __getitem__(self, i): return self.c[i], self.x[i], self.y[i]
class M(pl.LightningModule):
    def __init__(self):
        super().__init__(); self.l = nn.Linear(4, 3); self.e = nn.Embedding(9, 3)
    def training_step(self, b, _):
        c, x, y = b
        return F.cross_entropy(self.l(x) + self.e(c).sum(1), y)
pl.Trainer().fit(M(), DataLoader(D(pd.read_csv("t.csv"))))
