import torch

net, probe = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
probe_optimizer = torch.optim.SGD(probe.parameters(), lr=0.01)
parts = {"net": net, "optimizer": optimizer}

for x in torch.ones(3, 8, 4) / 8:
    loss = net(x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    probe_loss = probe(x).square().mean()
    probe_optimizer.zero_grad()
    probe_loss.backward()
    probe_optimizer.step()

torch.save({"net": net.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")
for name, state in torch.load("last.pt").items():
    parts[name].load_state_dict(state)
