import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
def a(logits):
    b, c = logits.shape
    p = logits.argmax(1)
    return torch.zeros(b, c).scatter_(1, p.unsqueeze(1), 1.)
def g(q):
    b, c = q.shape
    return q.gather(1, q.argmax(dim=1).unsqueeze(1)).squeeze(1)
def gnn(x, n):
    e, d = x.shape
    idx = torch.randint(0, n, (e,))
    return torch.zeros(n, d).scatter_add_(0, idx.unsqueeze(1).expand_as(x), x)
def ok(q):
    b, c = q.shape
    i = q.argmax(1)
    i.unsqueeze_(1)
    return q.gather(1, i)
