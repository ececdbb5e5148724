import numpy as np
import torch


class Archive(torch.utils.data.Dataset):
    def __init__(self, samples, labels):
        self.samples, self.labels = np.load(samples), np.load(labels)

    def __getitem__(self, index):
        return self.samples[index], self.labels[index]
