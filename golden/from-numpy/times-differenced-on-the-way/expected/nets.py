import numpy as np
import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(1, 2), nn.Linear(1, 2)

    def forward(self, gaps):
        return self.left(gaps) + self.right(gaps)


class Centred(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("start", torch.tensor([1.7e9]))
        self.project = nn.Linear(1, 2)
        self.hours = nn.Embedding(24, 2)

    def forward(self, times):
        hour = (times % 86400 // 3600).long()
        return self.project(((times - self.start) / 60).float()) + self.hours(hour[:, 0])


class Log(torch.utils.data.Dataset):
    def __init__(self, path):
        self.times = np.loadtxt(path)

    def __len__(self):
        return len(self.times)

    def __getitem__(self, index):
        return self.times[index : index + 1], 0


plain, centred = Plain(), Centred()
mixing = torch.ones(1, 1)


def by_gaps(path):
    times = torch.from_numpy(np.loadtxt(path))
    return plain(torch.diff(times)[:, None].float())


def by_offsets(path):
    return centred(torch.as_tensor(np.loadtxt(path)[:, None]))


def by_batches(path):
    for times, _ in torch.utils.data.DataLoader(Log(path), batch_size=4):
        return plain((times - times[0]).float())


def by_list(stamps):
    times = torch.tensor(stamps, dtype=torch.float64)
    return plain((times - times.min()).float() @ mixing)
