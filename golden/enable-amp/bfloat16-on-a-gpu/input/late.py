import os
import sys

import torch

os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[1]
device = torch.device("cuda")
model = torch.nn.Linear(2, 2).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    loss = model(torch.randn(4, 3, 2, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
