import torch
import torch.nn.functional as F

# Set this to False to compute in float32.
USE_AMP = True

def run_epoch(net, opt, data, dev, scaler):
    total = 0
    for x, y in data:
        x, y = x.to(dev), y.to(dev)
        with torch.autocast(dev.type, dtype=torch.float16, enabled=scaler.is_enabled()):
            loss = F.mse_loss(net(x), y)
        opt.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(opt)
        scaler.update()
        total += loss.item()
    return total / len(data)
