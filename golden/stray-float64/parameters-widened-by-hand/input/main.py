import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
import copy
m = nn.Linear(4, 1)
def to64(net):
    for p in net.parameters():
        p.data = p.data.double()
to64(m)
m(torch.randn(2, 4).double())
m(torch.from_numpy(np.random.rand(2, 4)))
