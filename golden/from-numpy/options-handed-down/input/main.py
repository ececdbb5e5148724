import numpy as np
import torch

net = torch.nn.Linear(3, 1)


def batch(array, **options):
    return torch.as_tensor(array, **options)


def typed(array, **options):
    return torch.as_tensor(array, **options)


first = net(batch(np.random.rand(2, 3), device="cpu"))
second = net(typed(np.random.rand(2, 3), dtype=torch.float32))
