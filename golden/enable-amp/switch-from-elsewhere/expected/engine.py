import torch


def fit(model, options):
    optimizer = torch.optim.SGD(model.parameters(), options.lr)
    for x in torch.randn(2, 4, 2):
        with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=options.use_amp):
            loss = model(x).mean()
        loss.backward()
        optimizer.step()
