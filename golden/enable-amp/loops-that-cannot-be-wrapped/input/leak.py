import torch


def train(model, loader, optimizer):
    probe = torch.nn.Linear(8, 2)
    for x, y in loader:
        features = model(x)
        loss = features.pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(probe(features.detach()))
