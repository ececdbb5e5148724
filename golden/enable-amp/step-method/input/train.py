import torch
from torch import nn

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]


class Learner:
    def __init__(self, device):
        self.device = torch.device(device)
        self.net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(self.device)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=1.0)

    def learn(self, x, y):
        error = self.net(x.to(self.device)) - y.to(self.device)
        self.descend(0.05 * error.pow(2).mean())

    def descend(self, loss):
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


learner = Learner("cpu")
for x, y in batches:
    learner.learn(x, y)
model = learner.net
