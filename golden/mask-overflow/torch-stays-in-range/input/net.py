import numpy as np
import torch


def fine(q, k, padding, table):
    scores = q @ k.T
    best = -1e9
    beams = torch.zeros(2, 3)
    beams[:, 1:] = -1e9
    costs = np.zeros(4)
    costs[0] = -1e9
    table[0] = -1e9
    low = -6e4 if scores.dtype == torch.float16 else -1e9
    return [
        scores.float().masked_fill(padding, -1e9),
        scores.argsort(-1).masked_fill(padding, -1e9),
        scores.masked_fill(padding, -1e4),
        scores.masked_fill(padding, float("-inf")),
        scores.masked_fill(padding, low),
        scores + padding.float() * -1e9,
        scores + (padding == 0) * -1e9,
        max(best, scores.max().item()),
    ]


def chosen_earlier(q, k, keep):
    scores = q @ k.T
    wide, narrow = torch.tensor(-1e9), torch.tensor(-1e4)
    if scores.dtype == torch.float16:
        low = narrow
    else:
        low = wide
    return torch.where(keep, scores, low)
