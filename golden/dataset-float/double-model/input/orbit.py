import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Orbit(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return np.random.rand(3)


model = nn.Linear(3, 3)
model.double()
steps = [model(position) for position in DataLoader(Orbit())]
