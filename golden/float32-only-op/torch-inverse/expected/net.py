import torch


def whiten(layer, x):
    with torch.autocast("cuda"):
        h = layer(x)
        return (h.T @ h).float().inverse(), torch.fft.rfft(h.float())
