import numpy as np
import torch


def read(path):
    return torch.from_numpy(np.load(path))
