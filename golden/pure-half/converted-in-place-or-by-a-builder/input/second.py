import torch


def train(net, batches):
    optimizer = torch.optim.Adam(net.parameters())
    net.half()
    for x in batches:
        net(x.half()).sum().backward()
        optimizer.step()
