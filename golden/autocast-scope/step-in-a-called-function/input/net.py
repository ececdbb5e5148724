import torch
import torch.nn.functional as F


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@torch.cuda.amp.autocast()
def epoch(model, optimizer, batches):
    for x, y in batches:
        update(optimizer, F.mse_loss(model(x), y))
