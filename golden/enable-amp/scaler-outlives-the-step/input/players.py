import torch
from torch import nn
def epoch(G, D, og, od, steps=20):
    for _ in range(steps):
        fake = G(torch.randn(32, 2))
        d = nn.functional.softplus(D(fake.detach())).mean() + nn.functional.softplus(-D(torch.randn(32, 2) + 2)).mean()
        od.zero_grad()
        d.backward()
        od.step()
        g = nn.functional.softplus(-D(fake)).mean()
        og.zero_grad()
        g.backward()
        og.step()
    return fake.mean().item()
G, D = nn.Linear(2, 2), nn.Linear(2, 1)
og, od = torch.optim.Adam(G.parameters(), 0.03), torch.optim.Adam(D.parameters(), 0.03)
for e in range(3):
    r = epoch(G, D, og, od)
print(r)
