import numpy as np
import torch


def view(array):
    return torch.from_numpy(array), len(array)


def scaled(gains):
    return torch.ones(3) * gains


def converted_by_helper():
    table = np.ones(3)
    gains, _ = view(table)
    table[0] = 2
    return torch.ones(3) * gains


def read_by_helper():
    table = np.ones(3)
    gains = torch.from_numpy(table)
    table[0] = 2
    return scaled(gains)
