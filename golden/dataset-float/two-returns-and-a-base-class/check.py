import torch
from torch.utils.data import DataLoader

from sensors import Sensors

assert next(iter(DataLoader(Sensors(False)))).dtype == torch.float32
assert [t.dtype for t in next(iter(DataLoader(Sensors(True))))] == [torch.float32, torch.int64]
