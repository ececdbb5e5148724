import torch

from functions import Project, Square

weight = torch.ones(2, 2, requires_grad=True)
with torch.autocast("cpu", dtype=torch.bfloat16):
    out = Square.apply(Project.apply(torch.ones(1, 2), weight))
out.sum().backward()
assert weight.grad.tolist() == [[4, 4], [4, 4]]
