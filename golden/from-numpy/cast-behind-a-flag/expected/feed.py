import numpy as np
import torch

target = torch.device("cpu")


def place(tensor, as_float=False):
    if as_float:
        return tensor.float().to(target)
    return tensor.to(target)


output = torch.nn.Linear(3, 1)(place(torch.from_numpy(np.zeros((2, 3))).float()))
