import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn = getattr(nn, kind)(2, 2)

    def forward(self, x):
        return self.rnn.forward(x)[0]


model = Net("GRU")
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(2, 4, 2):
    loss = model(x).mean()
    loss.backward()
    optimizer.step()
