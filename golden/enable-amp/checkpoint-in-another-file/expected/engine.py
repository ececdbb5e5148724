import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True


def one_epoch(model, data, optimizer, device, scaler):
    for x, y in data:
        with torch.autocast(device.type, dtype=torch.float16, enabled=scaler.is_enabled()):
            loss = nn.functional.mse_loss(model(x.to(device)), y)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
