import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for x, reward in batches:
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP, cache_enabled=False):
        with torch.no_grad():
            target = reward + 0.5 * model(x.flip(0))
        loss = (model(x) - target).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
