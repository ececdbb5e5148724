import torch


def guarded(layer, x):
    with torch.autocast("cuda"):
        h = layer(x)
        found = [h / (h.sum() + 1e-8), h / (h.float().std() + 1e-8), h / (h.std() + 1e-4), h + 1e-8]
    with torch.autocast("cuda", dtype=torch.bfloat16):
        h = layer(x)
        return found, h / (h.std() + 1e-8)
