from contextlib import contextmanager

import torch
import torch.nn.functional as F


@contextmanager
def precision(mixed):
    with torch.autocast("cuda", enabled=mixed):
        yield


def losses(model, x, y):
    with precision(True):
        p = model(x)
        with precision(False):
            inner = F.binary_cross_entropy(p.float(), y)
        safe = F.binary_cross_entropy_with_logits(model(x), y)
    return inner + safe + F.binary_cross_entropy(p.float(), y)
