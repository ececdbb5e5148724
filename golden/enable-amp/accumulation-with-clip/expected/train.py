import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=5.0)
scaler = torch.amp.GradScaler(device.type, enabled=USE_AMP)

for i, (x, y) in enumerate(batches):
    x, y = x.to(device), y.to(device)
    with torch.autocast(device.type, dtype=torch.float16, enabled=USE_AMP):
        prediction = model(x)
        loss = nn.functional.mse_loss(prediction, y)
    scaler.scale(loss / 20).backward()
    if (i + 1) % 2 == 0:
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 0.05)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
if len(batches) % 2:
    scaler.step(optimizer)
    scaler.update()
