import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Text(Dataset):
    def __init__(self, path):
        self.tokens = np.load(path)

    def __len__(self):
        return len(self.tokens) - 2

    def __getitem__(self, at):
        return self.tokens[at : at + 2], self.tokens[at + 2]


def first_loss(path):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Flatten(), nn.Linear(6, 5))
    for context, following in DataLoader(Text(path), batch_size=2):
        return nn.functional.cross_entropy(model(context), following)
