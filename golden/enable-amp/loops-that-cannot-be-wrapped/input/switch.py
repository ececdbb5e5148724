import torch


def train(model, loader, optimizer, amp):
    for x, y in loader:
        with torch.autocast("cuda", enabled=amp):
            loss = model(x, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
