import torch
from torch import nn


def one_epoch(model, data, optimizer, device):
    for x, y in data:
        loss = nn.functional.mse_loss(model(x.to(device)), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
