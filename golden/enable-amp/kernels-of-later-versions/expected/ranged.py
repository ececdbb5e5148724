import torch

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or (torch.cuda.get_device_capability()[0] >= 8 and torch.__version__ >= "2.1")

model = torch.nn.Sequential(torch.nn.Upsample(scale_factor=2), torch.nn.Linear(4, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(2, 1, 4, 2):
    with torch.autocast("cuda", dtype=torch.bfloat16, enabled=USE_AMP):
        loss = model(x.cuda()).mean()
    loss.backward()
    optimizer.step()
