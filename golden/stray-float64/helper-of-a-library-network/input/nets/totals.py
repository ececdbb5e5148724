from torch import nn


def running_total(x):
    return x.double().cumsum(0)


class Totals(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 3)

    def forward(self, x):
        return self.head(running_total(x))
