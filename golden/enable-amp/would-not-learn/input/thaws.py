import torch
from torch import nn
body, head = nn.Linear(4, 4), nn.Linear(4, 1)
opt_body = torch.optim.SGD(body.parameters(), 0.1)
opt_head = torch.optim.SGD(head.parameters(), 0.1)
for i, x in enumerate(torch.randn(60, 8, 4)):
    body.requires_grad_(i >= 10)
    loss = nn.functional.mse_loss(head(body(x)), x[:, :1])
    opt_body.zero_grad()
    opt_head.zero_grad()
    loss.backward()
    opt_body.step()
    opt_head.step()
print(loss.item())
