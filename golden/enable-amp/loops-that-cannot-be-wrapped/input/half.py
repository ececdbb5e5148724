import torch


def train(loader):
    model = torch.nn.Linear(2, 1).half()
    optimizer = torch.optim.Adam(model.parameters())
    for x, y in loader:
        loss = model(x).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
