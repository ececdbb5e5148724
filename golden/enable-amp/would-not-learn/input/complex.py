import torch
from torch import nn

model, data = nn.Linear(4, 1), torch.load("data.pt")
model.phase = nn.Parameter(torch.randn(4, dtype=torch.complex64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in data:
    loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
