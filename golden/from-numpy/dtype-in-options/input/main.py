import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
tkwargs = {"dtype": torch.double, "device": "cpu"}
m = nn.Linear(4, 1).to(**tkwargs)
m(torch.from_numpy(np.random.rand(3, 4)))
