import torch
from torch import nn

model, data = nn.Linear(4, 1), torch.load("data.pt")
model.eval()
print(model(data))
