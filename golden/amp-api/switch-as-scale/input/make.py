import torch


def make(bits):
    return torch.cuda.amp.GradScaler(bits == 16)
