import numpy as np
import torch
from torch import nn


def embedding(path):
    table = np.loadtxt(path)
    return nn.Embedding.from_pretrained(torch.from_numpy(table))
