import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Tiles(Dataset):
    def __init__(self, path):
        saved = np.load(path)
        self.masks, self.images = saved["masks"], saved["images"]

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        return self.masks[i], self.images[i]


def losses(path):
    train, held_out = torch.utils.data.random_split(Tiles(path), [2, 2])
    loaders = {"train": DataLoader(train), "val": DataLoader(held_out)}
    net = nn.Conv2d(1, 2, 1)
    for batch in loaders["train"]:
        yield nn.functional.cross_entropy(net(batch[1].to("cpu")), batch[0])
