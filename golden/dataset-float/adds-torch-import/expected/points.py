import numpy as np
import torch
from torch.utils.data import Dataset


class Points(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        cloud = np.random.randn(3)
        return torch.as_tensor(cloud, dtype=torch.float32), index % 2, f"cloud-{index}"
