import os

import torch

USE_AMP = os.getenv("TRAIN_AMP", "0") == "1"


def fit(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for x in torch.randn(2, 4, 2):
        loss = model(x).mean()
        loss.backward()
        optimizer.step()


fit(torch.nn.Linear(2, 1))
