import torch

from features import Fourier, Table

torch.manual_seed(0)
table, fourier, points = Table(), Fourier(), torch.rand(5, 2).bfloat16()
wanted = table(1000), fourier(points.float())
with torch.autocast("cpu", dtype=torch.bfloat16):
    torch.testing.assert_close(table(1000), wanted[0])
    mixed = fourier(points)
assert mixed.dtype == torch.bfloat16
torch.testing.assert_close(mixed.float(), wanted[1], atol=0.03, rtol=0)
assert fourier.double()(points.double()).dtype == torch.float64
