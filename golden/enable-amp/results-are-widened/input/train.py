import torch
from torch import nn

import nets


torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
second = vars(nets)["TwoHeads"]()
optimizer = torch.optim.SGD([*model.parameters(), *second.parameters()], lr=0.05)
total, kept, extras = 0.0, [], []
for number, (x, y) in enumerate(data):
    out = model(x)
    heads = second(x)
    loss = nn.functional.mse_loss(out + heads["guess"], y)
    if number > 5:
        extra = model(-x)
        loss = loss + 0.1 * nn.functional.mse_loss(extra, -y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += out.detach().abs().mean()
    kept.append(heads)
    if number > 5:
        extras.append(extra.detach().numpy())
