import numpy as np
import torch

staging = np.zeros(2)
view = torch.from_numpy(staging)
totals = []
for value in (1.0, 2.0):
    staging[:] = value
    totals.append(view.sum().item())
