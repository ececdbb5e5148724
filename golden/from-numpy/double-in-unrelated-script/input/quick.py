import numpy as np
import torch
from torch import nn

model = nn.Linear(3, 1)
print(model(torch.from_numpy(np.random.rand(2, 3))))
