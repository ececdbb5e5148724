import numpy as np
import torch


def on_grid(model):
    return model(torch.from_numpy(np.linspace(0, 1, 5)[:, None]))
