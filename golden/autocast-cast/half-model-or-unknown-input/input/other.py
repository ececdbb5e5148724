import torch
from torch import nn


def run(pixels, fp16):
    layer, x = nn.Linear(4, 2), torch.ones(3, 4)
    kept = x.half()
    if fp16:
        x = x.half()
    with torch.autocast("cuda"):
        return layer(pixels.half()) + layer(x) + layer(kept), kept
