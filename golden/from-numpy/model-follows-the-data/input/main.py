import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
x = torch.from_numpy(np.random.rand(2, 4))
m = nn.Linear(4, 1).to(x)
m(x)
