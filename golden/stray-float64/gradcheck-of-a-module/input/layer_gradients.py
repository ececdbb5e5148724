import torch
from torch.autograd import gradcheck


def test_gradients():
    layer = torch.nn.Linear(3, 2).double()
    assert gradcheck(layer, torch.randn(2, 3, dtype=torch.double, requires_grad=True))
