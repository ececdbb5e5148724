import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
import yaml
cfg = yaml.safe_load(open("c.yaml"))
torch.set_default_dtype(getattr(torch, cfg["dtype"]))
nn.Linear(4, 1)(torch.from_numpy(np.random.rand(3, 4)))
