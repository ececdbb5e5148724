import torch


def train(model, loader, optimizer):
    for x, y in loader:
        loss = torch.nn.functional.binary_cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
