import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
data[9][0][0, 0] = float("nan")


def learn(x, y):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    if any(p.grad.isnan().any() for p in model.parameters()):
        return None
    optimizer.step()
    return loss


loss = [learn(x, y) for x, y in data][-1]
