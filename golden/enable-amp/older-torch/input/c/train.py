import torch


def train(model, loader, optimizer):
    for x, y in loader:
        optimizer.zero_grad()
        loss = model(x.cuda(), y.cuda())
        loss.backward()
        optimizer.step()
