import torch


def fit(model, options):
    optimizer = torch.optim.SGD(model.parameters(), options.lr)
    for x in torch.randn(2, 4, 2):
        loss = model(x).mean()
        loss.backward()
        optimizer.step()
