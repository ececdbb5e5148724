import torch

model = torch.nn.Sequential(torch.nn.Upsample(scale_factor=2), torch.nn.Linear(4, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(2, 1, 4, 2):
    loss = model(x.cuda()).mean()
    loss.backward()
    optimizer.step()
