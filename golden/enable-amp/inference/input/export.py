import torch
from torch import nn

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
model.eval()
with torch.no_grad():
    guesses = [model(x).numpy() for x, _ in data]
    last = model(data[0][0])
torch.jit.trace(model, data[0][0]).save("model.pt")
