import torch

from evaluate import on_grid

model = torch.nn.Linear(1, 1).to(torch.float64)
curve = on_grid(model)
