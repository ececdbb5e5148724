import numpy as np
import torch

from lookup import as_ids

wide = as_ids(torch.from_numpy(np.array([16777217.0, 3.0])))
