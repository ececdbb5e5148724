import torch


def mse(y_true, y_pred):
    return torch.mean((y_true - y_pred) ** 2)
