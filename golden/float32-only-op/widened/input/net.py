import torch


def on_cuda(layer, x):
    with torch.autocast("cuda"):
        return torch.fft.rfft(layer(x).float())


def on_cpu(layer, x):
    with torch.autocast("cpu"):
        return torch.linalg.inv(layer(x))
