import torch


def guarded(layer, x, eps=1e-8):
    with torch.autocast("cpu", dtype=torch.float16):
        h = layer(x)
        scaled = h / (h.std() + eps)
        chance = torch.sigmoid(h + 20).clamp(max=1 - 1e-7)
        return scaled, torch.log(1 - chance)
