import torch
from torch.amp import GradScaler, autocast


def scaler() -> GradScaler:
    return GradScaler("cpu", 256.0)


@autocast("cpu", enabled=True, dtype=torch.float16)
def product(a):
    return a @ a


def plain(a):
    with autocast("cpu", enabled=False):
        return a @ a
