import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler(device.type, enabled=USE_AMP)
data[9][0][0, 0] = float("nan")


def learn(x, y):
    optimizer.zero_grad()
    with torch.autocast(device.type, dtype=torch.float16, enabled=USE_AMP):
        loss = nn.functional.mse_loss(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    if any(p.grad.isnan().any() for p in model.parameters()):
        scaler.update()
        return None
    scaler.step(optimizer)
    scaler.update()
    return loss


loss = [learn(x, y) for x, y in data][-1]
