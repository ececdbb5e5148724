import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
import argparse
p = argparse.ArgumentParser(); p.add_argument("--dtype", default="float64")
a = p.parse_args()
m = nn.Linear(4, 1).to(getattr(torch, a.dtype))
m(torch.from_numpy(np.random.rand(3, 4)))
