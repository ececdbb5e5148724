import torch
from torch import nn
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
for i, x in enumerate(torch.randn(60, 8, 4)):
    opt.step()
    opt.zero_grad()
    loss = nn.functional.mse_loss(model(x), x[:, :1])
    loss.backward()
print(loss.item())
