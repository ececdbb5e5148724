import torch
from torch import nn


class Pool(nn.Module):
    def __init__(self):
        super().__init__()
        self.message = nn.Linear(4, 4)
        self.token = nn.Parameter(torch.zeros(4))

    def forward(self, x, groups, hidden):
        h = self.message(x)
        h[hidden] = self.token.to(h.dtype)
        total = x.new_zeros(2, 4)
        total.index_add_(0, groups, (h * 0.5).to(total.dtype))
        destination = torch.zeros(2, 4)
        last = destination.scatter_(0, groups[:, None].expand(-1, 4), h.to(destination.dtype))
        return total + last


def run(x, groups, hidden):
    with torch.autocast("cpu"):
        return Pool()(x, groups, hidden)
