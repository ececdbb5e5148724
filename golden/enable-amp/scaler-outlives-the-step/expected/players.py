import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

def epoch(G, D, og, od, steps=20, *, scaler):
    for _ in range(steps):
        with torch.autocast(next(G.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
            fake = G(torch.randn(32, 2))
            d = nn.functional.softplus(D(fake.detach())).mean() + nn.functional.softplus(-D(torch.randn(32, 2) + 2)).mean()
        fake = fake.float()
        od.zero_grad()
        scaler.scale(d).backward()
        scaler.step(od)
        with torch.autocast(next(G.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
            g = nn.functional.softplus(-D(fake)).mean()
        og.zero_grad()
        scaler.scale(g).backward()
        scaler.step(og)
        scaler.update()
    return fake.mean().item()
G, D = nn.Linear(2, 2), nn.Linear(2, 1)
og, od = torch.optim.Adam(G.parameters(), 0.03), torch.optim.Adam(D.parameters(), 0.03)
scaler = torch.amp.GradScaler(next(G.parameters()).device.type, enabled=USE_AMP)
for e in range(3):
    r = epoch(G, D, og, od, scaler=scaler)
print(r)
