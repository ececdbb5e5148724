import torch
from torch import nn


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 8), nn.Linear(8, 1)

    def forward(self, x):
        guess = self.head(self.body(x))
        return {"guess": guess, "sign": (guess > 0).long()}
