import torch.nn.functional as F

def run_epoch(net, opt, data, dev):
    total = 0
    for x, y in data:
        x, y = x.to(dev), y.to(dev)
        loss = F.mse_loss(net(x), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
        total += loss.item()
    return total / len(data)
