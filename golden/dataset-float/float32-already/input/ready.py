import numpy as np
import torch
from torch.utils.data import Dataset


class Ready(Dataset):
    def __init__(self, path):
        self.rows = np.loadtxt(path, dtype=np.float32)
        self.weights = torch.FloatTensor(np.ones(len(self.rows)))

    def __getitem__(self, index):
        return self.rows[index, :-1], self.weights[index]
