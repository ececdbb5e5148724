import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
NEG = -1e9
class A(nn.Module):
    def forward(self, q, k, m):
        e = torch.bmm(q, k)
        a = e.masked_fill(m, value=NEG)
        b = e.masked_fill(m, torch.finfo(torch.float32).min)
        c = e.masked_fill(m, -float(1e9))
        d = e.masked_fill(m, float('-1e20'))
        e.data.masked_fill_(m, -1e18)
        g = e.float().masked_fill(m, -1e9)
        return e + (1 - m) * -1e9
@torch.jit.script
def f(s, m): return s.masked_fill(m, -1e9)
