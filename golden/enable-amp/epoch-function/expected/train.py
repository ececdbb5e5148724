import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]


def run_epoch(net, optimizer, where, scaler):
    for x, y in batches:
        optimizer.zero_grad()
        with torch.autocast(torch.device(where).type, dtype=torch.float16, enabled=USE_AMP):
            loss = 0.1 * nn.functional.l1_loss(net(x.to(where)), y.to(where))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        for weight in net.parameters():
            weight.grad.data.clamp_(-0.02, 0.02)
        scaler.step(optimizer)
        scaler.update()


model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
sgd = torch.optim.SGD(model.parameters(), lr=1.0)
scaler = torch.amp.GradScaler(next(model.parameters()).device.type, enabled=USE_AMP)
for epoch in range(3):
    run_epoch(model, sgd, "cuda:0" if torch.cuda.is_available() else "cpu", scaler=scaler)
