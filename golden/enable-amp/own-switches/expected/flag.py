import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--use-amp", action="store_true")
options = parser.parse_args()
print(options.use_amp)

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in data:
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=options.use_amp):
        loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
