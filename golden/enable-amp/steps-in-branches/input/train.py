import torch
from torch import nn

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]


class Learner:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=1.0)

    def learn(self, x, y, twice):
        if twice:
            first = 0.02 * self.net(x).pow(2).mean()
            self.optimizer.zero_grad()
            first.backward()
            self.optimizer.step()
            loss = 0.02 * (self.net(x) - y).abs().mean()
        else:
            loss = 0.02 * (self.net(x) - y).pow(2).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    def shrink(self, x):
        self.optimizer.zero_grad()
        (0.02 * self.net(x).abs().mean()).backward()
        self.optimizer.step()


learner = Learner()
for i, (x, y) in enumerate(batches):
    learner.learn(x, y, i % 2)
    learner.shrink(x)
model = learner.net
