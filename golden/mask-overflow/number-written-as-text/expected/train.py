import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
NEG = -1e9
class A(nn.Module):
    def forward(self, q, k, m):
        e = torch.bmm(q, k)
        a = e.masked_fill(m, value=-65504.0 if e.dtype == torch.float16 else NEG)
        b = e.masked_fill(m, -65504.0 if e.dtype in (torch.float16, torch.bfloat16) else torch.finfo(torch.float32).min)
        c = e.masked_fill(m, -65504.0 if e.dtype == torch.float16 else -float(1e9))
        d = e.masked_fill(m, -65504.0 if e.dtype == torch.float16 else float('-1e20'))
        e.data.masked_fill_(m, -65504.0 if e.data.dtype == torch.float16 else -1e18)
        g = e.float().masked_fill(m, -1e9)
        return e + (1 - m) * -1e9
@torch.jit.script
def f(s, m): return s.masked_fill(m, -65504.0 if s.dtype == torch.float16 else -1e9)
