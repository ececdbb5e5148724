import torch

# Set this to False to compute in float32.
USE_AMP = True

net, probe = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
probe_optimizer = torch.optim.SGD(probe.parameters(), lr=0.01)
scaler = torch.amp.GradScaler(next(net.parameters()).device.type, enabled=USE_AMP)
parts = {"net": net, "optimizer": optimizer}

for x in torch.ones(3, 8, 4) / 8:
    with torch.autocast(next(net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
        loss = net(x).square().mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    with torch.autocast(next(net.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
        probe_loss = probe(x).square().mean()
    probe_optimizer.zero_grad()
    scaler.scale(probe_loss).backward()
    scaler.step(probe_optimizer)
    scaler.update()

torch.save({"net": net.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")
for name, state in torch.load("last.pt").items():
    parts[name].load_state_dict(state)
