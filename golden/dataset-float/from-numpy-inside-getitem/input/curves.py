import numpy as np
import torch


class Curves(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return torch.from_numpy(np.linspace(0, index, 8)), index
