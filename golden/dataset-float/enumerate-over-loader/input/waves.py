import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Waves(Dataset):
    def __init__(self):
        self.signal = np.sin(np.linspace(0, 6, 20))

    def __len__(self):
        return len(self.signal) - 4

    def __getitem__(self, start):
        return self.signal[start : start + 4], self.signal[start + 4]


def epoch():
    model = nn.Linear(4, 1)
    for step, (window, following) in enumerate(DataLoader(Waves(), batch_size=8)):
        loss = nn.functional.mse_loss(model(window).squeeze(1), following)
    return loss
