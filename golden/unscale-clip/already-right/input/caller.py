import torch


def finish(model, optimizer, scaler):
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    scaler.step(optimizer)
    scaler.update()


def train(model, optimizer, scaler, batches):
    for i, x in enumerate(batches):
        scaler.scale(model(x).sum()).backward()
        scaler.unscale_(optimizer)
        finish(model, optimizer, scaler)
