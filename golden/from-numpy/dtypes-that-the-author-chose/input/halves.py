import numpy as np
import torch

layer = torch.nn.Linear(3, 1).half()


def predict(path):
    return layer(torch.from_numpy(np.load(path)))
