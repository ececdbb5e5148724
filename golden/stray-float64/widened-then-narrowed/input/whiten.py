import torch

head = torch.nn.Linear(2, 1)


def predict(x):
    wide = x.double()
    centred = wide - wide.mean(dim=0)
    return head(centred.to(x.dtype))
