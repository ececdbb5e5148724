import torch

# Set this to False to compute in float32.
USE_AMP = torch.cuda.is_available()


scaler = torch.cuda.amp.GradScaler(enabled=USE_AMP)


def train(model, loader, optimizer):
    for x, y in loader:
        optimizer.zero_grad()
        with torch.cuda.amp.autocast(enabled=USE_AMP):
            loss = model(x.cuda(), y.cuda())
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
