import torch


def limit(model):
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)


def train(model, optimizer, scaler, batches):
    for i, x in enumerate(batches):
        scaler.scale(model(x).sum()).backward()
        if i % 2:
            limit(model)
            scaler.step(optimizer)
            scaler.update()
