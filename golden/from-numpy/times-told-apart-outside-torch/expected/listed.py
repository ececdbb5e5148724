import numpy as np
import torch

net = torch.nn.Linear(1, 1)


def scan(path):
    rows = torch.from_numpy(np.loadtxt(path))
    scores = net(rows[:, 1:].float())
    return scores, len(set(rows[:, 0].tolist()))
