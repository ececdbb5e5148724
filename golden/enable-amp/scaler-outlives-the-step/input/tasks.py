import copy, torch
from torch import nn
model = nn.Linear(4, 1)
def adapt(net, xs):
    opt = torch.optim.SGD(net.parameters(), 0.1)
    for x in xs:
        opt.zero_grad()
        loss = (net(x) - 3 * x[:, :1]).pow(2).mean()
        loss.backward()
        opt.step()
    return loss.item()
for task in torch.randn(20, 2, 8, 4):
    net = copy.deepcopy(model)
    last = adapt(net, task)
    model.load_state_dict(net.state_dict())
print(last)
