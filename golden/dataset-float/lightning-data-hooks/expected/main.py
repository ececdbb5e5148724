import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
import pytorch_lightning as pl
class D(Dataset):
    def __init__(self, df): self.x, self.c, self.y = df[NUM].values, df[CAT].values, df["y"].values
    def __getitem__(self, i): return {"c": self.c[i], "x": torch.as_tensor(self.x[i], dtype=torch.float32), "y": self.y[i]}
class DM(pl.LightningDataModule):
    def setup(self, stage): self.tr = D(pd.read_csv("t.csv"))
    def train_dataloader(self): return DataLoader(self.tr)
class M(pl.LightningModule):
    def __init__(self):
        super().__init__(); self.l = nn.Linear(4, 3); self.e = nn.Embedding(9, 3)
    def training_step(self, b, _): return F.cross_entropy(self.l(b["x"]) + self.e(b["c"]).sum(1), b["y"])
pl.Trainer().fit(M(), datamodule=DM())
