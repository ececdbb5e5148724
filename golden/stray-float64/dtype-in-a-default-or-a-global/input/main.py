import torch

DTYPE = torch.float64
net = torch.nn.Linear(3, 1)


def noise(shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


total = torch.zeros(1, dtype=DTYPE)
total += net(torch.ones(3, dtype=DTYPE))
total += net(noise(3))
