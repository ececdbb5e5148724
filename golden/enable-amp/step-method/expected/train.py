import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]


class Learner:
    def __init__(self, device):
        self.device = torch.device(device)
        self.net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(self.device)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=1.0)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=USE_AMP)

    def learn(self, x, y):
        with torch.autocast(self.device.type, dtype=torch.float16, enabled=USE_AMP):
            error = self.net(x.to(self.device)) - y.to(self.device)
        error = error.float()
        self.descend(0.05 * error.pow(2).mean())

    def descend(self, loss):
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()


learner = Learner("cpu")
for x, y in batches:
    learner.learn(x, y)
model = learner.net
