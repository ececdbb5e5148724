import numpy as np
from torch.utils.data import Dataset


class Marks(Dataset):
    def __init__(self, transform=None):
        self.points = np.random.rand(8, 5, 2)
        self.transform = transform

    def __getitem__(self, i):
        sample = {"points": self.points[i]}
        if self.transform:
            sample = self.transform(sample)
        return sample
