import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
from botorch.models import SingleTaskGP
X = torch.from_numpy(np.random.rand(9, 2))
Y = torch.rand(9, 1, dtype=torch.double)
gp = SingleTaskGP(X, Y)
