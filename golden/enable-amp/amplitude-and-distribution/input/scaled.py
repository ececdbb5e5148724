import torch
from torch import nn
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
amp = torch.rand(8, 1)
for x in torch.randn(60, 8, 4):
    loss = nn.functional.mse_loss(model(x), amp * x[:, :1])
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
