import sys

# Set this to False to compute in float32.
USE_AMP = True


def with_torch():
    import torch

    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    scaler = torch.amp.GradScaler(next(model.parameters()).device.type, enabled=USE_AMP)
    for x in torch.randn(2, 4, 2):
        with torch.autocast(next(model.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
            loss = model(x).square().mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()


if "--torch" in sys.argv:
    with_torch()
