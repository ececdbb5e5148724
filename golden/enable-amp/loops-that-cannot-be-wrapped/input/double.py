import torch


def train(model, loader, optimizer):
    torch.set_default_dtype(torch.float64)
    for x, y in loader:
        loss = model(x, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
