import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

class Client:
    def __init__(self, net):
        self.net = net
        self.scaler = torch.amp.GradScaler("cuda" if torch.cuda.is_available() else "cpu", enabled=USE_AMP)
    def fit(self, xs):
        self.opt = torch.optim.SGD(self.net.parameters(), 0.1)
        for x in xs:
            self.opt.zero_grad()
            with torch.autocast(next(self.net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
                loss = (self.net(x) - 3 * x[:, :1]).pow(2).mean()
            self.scaler.scale(loss).backward()
            self.scaler.step(self.opt)
            self.scaler.update()
        return loss.item()
c = Client(nn.Linear(4, 1))
for task in torch.randn(20, 2, 8, 4):
    last = c.fit(task)
print(last)
