from functools import partial

import torch
from torch import nn

mixed = partial(torch.autocast, "cpu", dtype=torch.bfloat16)


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 3), nn.ReLU())

    def forward(self, x):
        scores = self.body(x)
        return scores, scores.max(1)[1]


@torch.no_grad()
def run(model, x):
    with mixed():
        return model(x)
