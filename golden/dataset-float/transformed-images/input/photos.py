import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, paths, transform=None):
        self.paths, self.transform = paths, transform

    def __getitem__(self, i):
        photo = Image.open(self.paths[i]).convert("RGB")
        if self.transform:
            photo = self.transform(photo)
        return photo, i


def embed(paths, transform):
    stem = torch.nn.Conv2d(3, 8, 3)
    return [stem(photos) for photos, _ in DataLoader(Photos(paths, transform))]
