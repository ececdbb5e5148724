import torch
from torch import nn


def run(amp):
    layer = nn.Linear(4, 2).half()
    with torch.autocast("cuda", enabled=amp):
        return layer(torch.ones(3, 4).half())
