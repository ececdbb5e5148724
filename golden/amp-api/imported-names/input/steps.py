import torch
from torch.cpu.amp import GradScaler, autocast


def scaler() -> GradScaler:
    return GradScaler(256.0)


@autocast(True, torch.float16)
def product(a):
    return a @ a


def plain(a):
    with autocast(False):
        return a @ a
