import torch
from torch import nn
from transformers import Trainer


class Line(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def forward(self, x):
        return {"loss": nn.functional.mse_loss(self.layer(x), x[:, :1])}


def fit(options):
    model = Line()
    Trainer(model, options, train_dataset=[{"x": x} for x in torch.randn(80, 4)]).train()
    return model
