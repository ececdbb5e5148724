import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True


scaler = torch.amp.GradScaler("cuda" if torch.cuda.is_available() else "cpu", enabled=USE_AMP)


def one_epoch(model, data, optimizer, device):
    for x, y in data:
        with torch.autocast(device.type, dtype=torch.float16, enabled=USE_AMP):
            loss = nn.functional.mse_loss(model(x.to(device)), y)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
