import torch

from filters import Taper


def test_gradient():
    x = torch.rand(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(Taper().double(), x)
