import torch

device = torch.device("cuda")
model = torch.nn.DataParallel(torch.nn.Linear(2, 2)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    loss = model(torch.randn(4, 3, 2, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
