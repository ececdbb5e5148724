import torch
from torch import nn

model, data = nn.Linear(4, 1), torch.load("data.pt")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in data:
    slope = torch.autograd.grad(model(x).sum(), x, create_graph=True)[0]
    bend = torch.autograd.grad(slope.sum(), x, create_graph=True)[0]
    loss = (bend - y).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
