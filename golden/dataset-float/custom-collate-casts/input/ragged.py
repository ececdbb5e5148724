import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Ragged(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return np.ones(index + 1)


def join(items):
    return torch.from_numpy(np.concatenate([item.astype(np.float32) for item in items]))


batch = next(iter(DataLoader(Ragged(), batch_size=2, collate_fn=join)))
