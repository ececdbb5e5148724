import torch


def train(model, loader):
    for x, y in loader:
        loss = model(x, y)
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
