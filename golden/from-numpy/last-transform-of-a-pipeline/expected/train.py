import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
from torchvision import transforms
class ToTensor:
    def __call__(self, s):
        return {'image': torch.from_numpy(s['image'].transpose(2, 0, 1)).float(), 'lm': torch.from_numpy(s['lm']).float()}
class D(Dataset):
    def __init__(self, transform=None): self.transform = transform
    def __getitem__(self, i):
        s = {'image': np.random.rand(8, 8, 3), 'lm': np.zeros((4, 2))}
        if self.transform: s = self.transform(s)
        return s
net = nn.Conv2d(3, 3, 3)
for b in DataLoader(D(transforms.Compose([ToTensor()]))): net(b['image'])
