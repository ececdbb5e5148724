import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
def a(logits):
    b, c = logits.shape
    p = logits.argmax(1)
    return torch.zeros(b, c).scatter_(1, p, 1.)
def g(q):
    b, c = q.shape
    return q.gather(1, q.argmax(dim=1))
def gnn(x, n):
    e, d = x.shape
    idx = torch.randint(0, n, (e,))
    return torch.zeros(n, d).scatter_add_(0, idx, x)
def ok(q):
    b, c = q.shape
    i = q.argmax(1)
    i.unsqueeze_(1)
    return q.gather(1, i)
