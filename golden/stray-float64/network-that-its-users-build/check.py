import torch

from totals import Totals

model, x = Totals(), torch.rand(2, 3)
single = model(x)
double = model.double()(x.double())
assert (single.dtype, double.dtype) == (torch.float32, torch.float64)
torch.testing.assert_close(single, double.float())
