import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
from dataclasses import dataclass
@dataclass
class C:
    dtype: torch.dtype = torch.float64
c = C()
m = nn.Linear(4, 1).to(device="cpu", dtype=c.dtype)
m(torch.from_numpy(np.random.rand(3, 4)))
