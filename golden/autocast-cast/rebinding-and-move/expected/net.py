import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(1, 2, 3)

    def forward(self, x):
        return self.conv(x).relu()


def run(amp):
    model = Net()
    x = torch.ones(2, 1, 5)
    z = torch.ones(2, 1, 5).to("cpu")
    with torch.autocast("cpu", enabled=amp):
        return model(x) + model(z)
