import torch
from torch import nn


class Routed(nn.Module):
    def __init__(self):
        super().__init__()
        self.expert = nn.Linear(4, 4)

    def forward(self, x, chosen):
        out = torch.zeros_like(x)
        out[chosen] = self.expert(x[chosen]).to(out.dtype)
        out[~chosen] = x[~chosen]
        return out
