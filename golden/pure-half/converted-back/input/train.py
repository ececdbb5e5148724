import torch

net = torch.nn.Linear(2, 1)
net.half()
net.float()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
net(torch.ones(2)).backward()
