import copy

import torch


def train(batches):
    net = torch.nn.Linear(2, 1)
    average = copy.deepcopy(net).half()
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for x in batches:
        net(x.half().float()).sum().backward()
        optimizer.step()
    torch.save(net.half().state_dict(), "small.pt")
    return average
