import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizers = {"low": torch.optim.SGD(model[0].parameters(), 0.1), "top": torch.optim.SGD(model[2].parameters(), 0.1)}
data[9][0][0, 0] = float("nan")
for x, y in data:
    model.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    size = nn.utils.clip_grad_norm_(model.parameters(), 2.0)
    if size.isfinite():
        for optimizer in optimizers.values():
            optimizer.step()
