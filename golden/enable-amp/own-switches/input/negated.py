import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--no-amp", dest="amp", action="store_false")
options = parser.parse_args()

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in data:
    with torch.autocast("cpu", enabled=options.amp):
        loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
