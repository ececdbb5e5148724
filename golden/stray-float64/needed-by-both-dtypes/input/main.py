import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
m = nn.Linear(4, 1)
x = torch.randn(9, 4, dtype=torch.float64)
W = torch.eye(4, dtype=torch.float64)
print(x @ W)
m(x)
