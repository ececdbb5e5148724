import numpy as np
import torch
from torch import nn

frame = np.zeros((1, 3, 8, 8), dtype=np.uint8)
nn.Conv2d(3, 4, 3)(torch.from_numpy(frame))
