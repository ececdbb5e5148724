import torch
from accelerate import Accelerator

accelerator = Accelerator()
model = torch.nn.Sequential(torch.nn.Linear(2, 1))
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))
for x in torch.randn(2, 4, 2, device=accelerator.device):
    optimizer.zero_grad()
    accelerator.backward(0.01 * model(x).mean())
    optimizer.step()
torch.jit.trace(model, x).save("model.pt")
