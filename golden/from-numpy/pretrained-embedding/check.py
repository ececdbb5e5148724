import numpy as np
import torch

from vectors import embedding

np.savetxt("table.txt", np.eye(2))
assert embedding("table.txt").weight.dtype == torch.float32
