import torch
from torch import nn
class Client:
    def __init__(self, net):
        self.net = net
    def fit(self, xs):
        self.opt = torch.optim.SGD(self.net.parameters(), 0.1)
        for x in xs:
            self.opt.zero_grad()
            loss = (self.net(x) - 3 * x[:, :1]).pow(2).mean()
            loss.backward()
            self.opt.step()
        return loss.item()
c = Client(nn.Linear(4, 1))
for task in torch.randn(20, 2, 8, 4):
    last = c.fit(task)
print(last)
