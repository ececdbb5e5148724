import numpy as np
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(3, 1)

    def forward(self, x):
        return self.head(x)


def read(path):
    return torch.from_numpy(np.load(path))


def predict(model, path):
    return model(torch.from_numpy(np.load(path)).float())
