import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]


class Learner:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=1.0)
        self.scaler = torch.amp.GradScaler("cuda" if torch.cuda.is_available() else "cpu", enabled=USE_AMP)

    def learn(self, x, y, twice):
        if twice:
            with torch.autocast(next(self.net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
                first = 0.02 * self.net(x).pow(2).mean()
            self.optimizer.zero_grad()
            self.scaler.scale(first).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            with torch.autocast(next(self.net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
                loss = 0.02 * (self.net(x) - y).abs().mean()
        else:
            with torch.autocast(next(self.net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
                loss = 0.02 * (self.net(x) - y).pow(2).mean()
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def shrink(self, x):
        self.optimizer.zero_grad()
        with torch.autocast(next(self.net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
            loss = (0.02 * self.net(x).abs().mean())
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()


learner = Learner()
for i, (x, y) in enumerate(batches):
    learner.learn(x, y, i % 2)
    learner.shrink(x)
model = learner.net
