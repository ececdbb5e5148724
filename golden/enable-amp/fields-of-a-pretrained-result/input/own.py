from types import SimpleNamespace

import torch

net = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
for x in torch.ones(2, 3, 4):
    outputs = SimpleNamespace(logits=net(x), loss=net(x).mean())
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    scores = outputs.logits.detach().numpy()
