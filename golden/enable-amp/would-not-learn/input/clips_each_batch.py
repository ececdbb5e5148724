import torch
from torch import nn
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
for i, x in enumerate(torch.randn(80, 8, 4)):
    loss = (model(x) - x[:, :1]).pow(2).mean() / 4
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 5)
    if (i + 1) % 4 != 0:
        continue
    opt.step()
    opt.zero_grad()
print(loss.item())
