import torch


def train(model, loader, optimizer):
    for batch, y in loader:
        x = batch.requires_grad_()
        loss = model(x, y)
        optimizer.zero_grad()
        loss.backward()
        print(x.grad.norm())
        optimizer.step()
