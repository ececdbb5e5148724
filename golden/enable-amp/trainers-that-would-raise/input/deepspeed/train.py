import torch
from accelerate import Accelerator

accelerator = Accelerator()
model = accelerator.prepare(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(2, 4, 2):
    accelerator.backward(model(x).mean())
    optimizer.step()
