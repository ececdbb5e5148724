import torch


def prepare(scaler, optimizer):
    scaler.unscale_(optimizer)


def train(model, optimizer, scaler, batches):
    for i, x in enumerate(batches):
        scaler.scale(model(x).sum()).backward()
        prepare(scaler, optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        scaler.step(optimizer)
        scaler.update()
