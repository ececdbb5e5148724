import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
def f(q):
    n, k = q.size()
    j = torch.distributions.Categorical(logits=q).sample()
    return q.gather(1, j)
