import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
X, y = map(torch.from_numpy, (np.random.rand(3, 4), np.random.rand(3)))
nn.Linear(4, 1)(X)
