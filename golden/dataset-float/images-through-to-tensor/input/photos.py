from PIL import Image
from torch.utils.data import Dataset
from torchvision import transforms


class Photos(Dataset):
    def __init__(self, paths):
        self.paths = paths
        self.prepare = transforms.Compose([transforms.Resize(32), transforms.ToTensor()])

    def __getitem__(self, index):
        return self.prepare(Image.open(self.paths[index])), self.paths[index]
