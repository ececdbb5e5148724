import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = torch.cuda.is_available()

torch.manual_seed(0)
device = torch.device("mps" if torch.backends.mps.is_available() else "cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cuda" if device.type == "cuda" else "cpu", enabled=USE_AMP)
for x, y in data:
    with torch.autocast("cuda" if device.type == "cuda" else "cpu", dtype=torch.float16, enabled=USE_AMP):
        loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
