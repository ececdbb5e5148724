import torch

scaler = torch.amp.GradScaler("cuda", enabled=False)


def train(model, optimizer, batches):
    for i, x in enumerate(batches):
        scaler.scale(model(x).sum()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        scaler.step(optimizer)
        scaler.update()
