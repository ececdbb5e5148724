import torch


def train(model, loader):
    optimizer = torch.optim.LBFGS(model.parameters())
    for x, y in loader:

        def closure():
            loss = model(x, y)
            loss.backward()
            return loss

        optimizer.step(closure)
