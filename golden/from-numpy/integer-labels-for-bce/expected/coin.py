import numpy as np
import torch
from torch import nn

flips = torch.from_numpy(np.random.binomial(1, 0.5, size=(4, 1))).float()
loss = nn.BCEWithLogitsLoss()(nn.Linear(2, 1)(torch.ones(4, 2)), flips)
