import numpy as np
import torch
from torch import nn


def filtered(samples):
    samples = np.asarray(samples).astype("float64")
    return nn.Conv1d(1, 1, 2)(torch.from_numpy(samples))
