import copy, torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

model = nn.Linear(4, 1)
scaler = torch.amp.GradScaler("cuda" if torch.cuda.is_available() else "cpu", enabled=USE_AMP)


def adapt(net, xs):
    opt = torch.optim.SGD(net.parameters(), 0.1)
    for x in xs:
        opt.zero_grad()
        with torch.autocast(next(net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
            loss = (net(x) - 3 * x[:, :1]).pow(2).mean()
        scaler.scale(loss).backward()
        scaler.step(opt)
        scaler.update()
    return loss.item()
for task in torch.randn(20, 2, 8, 4):
    net = copy.deepcopy(model)
    last = adapt(net, task)
    model.load_state_dict(net.state_dict())
print(last)
