import torch


def run(model, x):
    with torch.autocast("cuda"):
        return model(x)
