import numpy as np
import torch

net = torch.nn.Linear(1, 1)


def scan(path):
    rows = torch.from_numpy(np.loadtxt(path))
    scores = net(rows[:, 1:])
    return scores, sorted(range(8), key=lambda i: -rows[i, 0])[0]
