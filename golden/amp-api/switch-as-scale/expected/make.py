import torch


def make(bits):
    return torch.amp.GradScaler("cuda", bits == 16)
