import torch
from torch import nn


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rates", 100 ** (-torch.arange(4).float() / 4))

    def angles(self, length):
        steps = torch.arange(length).type_as(self.rates)
        return torch.einsum("i,j->ij", steps, self.rates)

    def forward(self, length):
        return self.angles(length).cos()


class Fourier(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("basis", torch.randn(2, 8) * 300)
        self.mix = nn.Linear(8, 8)

    def forward(self, points):
        return self.mix(torch.sin(points @ self.basis))
