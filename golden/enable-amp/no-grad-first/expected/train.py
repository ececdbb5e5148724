import torch
from torch import nn

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for x, reward in batches:
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, cache_enabled=False):
        with torch.no_grad():
            target = reward + 0.5 * model(x.flip(0))
        loss = (model(x) - target).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
