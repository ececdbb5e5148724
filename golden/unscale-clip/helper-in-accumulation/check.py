import torch

import loop

model = torch.nn.Linear(4, 1, bias=False)
before = model.weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
loop.train(model, optimizer, torch.amp.GradScaler("cpu"), [torch.ones(4)] * 2)
moved = (model.weight - before).norm().item()
assert abs(moved - 0.5) < 1e-3, moved
