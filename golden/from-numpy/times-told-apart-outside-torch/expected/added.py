import numpy as np
import torch

net = torch.nn.Linear(1, 1)


def scan(path):
    rows = torch.from_numpy(np.loadtxt(path))
    scores = net(rows[:, 1:].float())
    return scores, torch.add(rows[-1, 0], rows[0, 0], alpha=-1)
