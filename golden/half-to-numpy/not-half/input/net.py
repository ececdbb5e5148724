import torch


def evaluate(model, criterion, x, y):
    with torch.autocast("cuda"):
        out = model(x)
        loss = criterion(out, y)
        chances = out.softmax(1)
        with torch.autocast("cuda", enabled=False):
            exact = model(x)
    _, best = torch.max(out, 1)
    return [
        best.cpu().numpy(),
        out.topk(2).indices.cpu().numpy(),
        (out > 0).cpu().numpy(),
        loss.cpu().numpy(),
        chances.cpu().numpy(),
        exact.cpu().numpy(),
        model(x).cpu().numpy(),
        out.float().cpu().numpy(),
        out.tolist(),
    ]
