import torch


def train(model, loader, fast, slow):
    for x, y in loader:
        loss = model(x, y)
        loss.backward()
        fast.step()
        fast.zero_grad()
        if y.sum() > 0:
            slow.step()
            slow.zero_grad()
