import numpy as np
import torch

net = torch.nn.Linear(1, 1)


def scan(path):
    rows = torch.from_numpy(np.loadtxt(path))
    scores = net(rows[:, 1:])
    return scores, np.ptp(rows[:, 0].numpy())
