import numpy as np
import torch

weights = torch.from_numpy(np.random.rand(8))
result = torch.nn.Linear(4, 2)(torch.rand(3, 4) * weights.mean())
