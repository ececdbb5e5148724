import torch
from torch import nn

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
criterion = nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for x, y in batches:
    optimizer.zero_grad()
    criterion(model(x), y).backward()  # one step
    optimizer.step()
