import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
class D(Dataset):
    def __init__(self): self.x = np.random.rand(9, 3, 4, 4)
    def __getitem__(self, i): return self.x[i].astype("float32"), 1
ds = D()
img, _ = ds[0]
plt.imshow(img.transpose(1, 2, 0))
for x, y in DataLoader(ds):
    nn.Conv2d(3, 1, 1)(x)
