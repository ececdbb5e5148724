import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
model.eval()
with torch.no_grad():
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        guesses = [model(x).float().numpy() for x, _ in data]
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        last = model(data[0][0]).float()
