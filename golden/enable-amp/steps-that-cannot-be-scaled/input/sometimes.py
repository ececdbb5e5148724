import torch


def train(model, loader, optimizer):
    for x, y in loader:
        loss = model(x, y)
        optimizer.zero_grad()
        if loss > 0:
            loss.backward()
        optimizer.step()
