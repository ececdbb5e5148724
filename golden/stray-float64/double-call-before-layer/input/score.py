import torch

model = torch.nn.Linear(3, 1)


def score(rows):
    rows = torch.stack(rows).double()
    return model(rows)
