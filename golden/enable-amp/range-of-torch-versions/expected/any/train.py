import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = torch.cuda.is_available() or hasattr(torch, "GradScaler")

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
if hasattr(torch, "GradScaler"):
    scaler = torch.amp.GradScaler(device.type, enabled=USE_AMP)
else:
    scaler = torch.cuda.amp.GradScaler(enabled=USE_AMP)
for x, y in data:
    with torch.autocast(device.type, dtype=torch.float16, enabled=USE_AMP):
        loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
