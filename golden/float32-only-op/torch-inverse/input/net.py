import torch


def whiten(layer, x):
    with torch.autocast("cuda"):
        h = layer(x)
        return (h.T @ h).inverse(), torch.fft.rfft(h)
