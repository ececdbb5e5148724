import numpy as np
import torch
from torch import nn
from torch.utils import data


def first_loss(folder):
    x = torch.from_numpy(np.load(f"{folder}/x.npy"))
    y = torch.from_numpy(np.load(f"{folder}/y.npy"))
    loader = data.DataLoader(data.TensorDataset(x, y), batch_size=2)
    rows, classes = next(iter(loader))
    return nn.CrossEntropyLoss()(nn.Linear(3, 2)(rows), classes)
