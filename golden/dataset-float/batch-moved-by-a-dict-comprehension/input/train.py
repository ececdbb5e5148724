import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
class D(Dataset):
    def __init__(self):
        self.x = np.random.rand(9, 8); self.y = np.random.randint(0, 2, 9)
    def __getitem__(self, i):
        return {'x': self.x[i], 'y': self.y[i]}
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2)).cuda()
opt = torch.optim.Adam(model.parameters())
for b in DataLoader(D()):
    b = {k: v.cuda() for k, v in b.items()}
    F.cross_entropy(model(b['x']), b['y']).backward()
