import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(4, 4)

    def forward(self, x, padding):
        scores = self.query(x) @ x.transpose(1, 2)
        filled = scores.masked_fill(padding, -2**32 + 1).softmax(-1)
        chosen = torch.where(padding, torch.tensor(-1e9), scores).softmax(-1)
        added = (scores + padding.to(scores.dtype) * -1e9).softmax(-1)
        return torch.stack([filled, chosen, added])
