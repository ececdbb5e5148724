import numpy as np
import torch


def sample(scores):
    order = torch.from_numpy(np.random.permutation(10))
    best = torch.from_numpy(np.argsort(scores))
    missing = torch.from_numpy(np.isnan(scores))
    steps = torch.as_tensor(np.arange(10))
    return order, best, missing, steps
