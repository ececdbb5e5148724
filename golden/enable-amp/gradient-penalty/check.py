import torch
from amp_watch import run

program = run("train.py")
assert program.dtypes == {"float16"} and program.largest > 100
x = torch.randn(200, 4, requires_grad=True)
(slope,) = torch.autograd.grad(program.model(x).sum(), x)
assert abs(slope.norm(dim=1).mean() - 1) < 0.1
