import torch


def train(model, loader, optimizer):
    for x, y in loader:
        score = model(x).sum()
        (slope,) = torch.autograd.grad(score, x, create_graph=True)
        loss = score + slope.norm()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
