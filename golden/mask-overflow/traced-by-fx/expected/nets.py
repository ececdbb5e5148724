import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(4, 4)

    def forward(self, x, padding):
        scores = self.query(x) @ x.transpose(1, 2)
        filled = scores.masked_fill(padding, (scores.new_ones([]) * (-2**32 + 1)).nan_to_num()).softmax(-1)
        chosen = torch.where(padding, (scores.new_ones([]) * torch.tensor(-1e9)).to(scores.dtype).nan_to_num(), scores).softmax(-1)
        added = (scores + padding.to(scores.dtype) * (scores.new_ones([]) * -1e9).nan_to_num(neginf=-3e4)).softmax(-1)
        return torch.stack([filled, chosen, added])
