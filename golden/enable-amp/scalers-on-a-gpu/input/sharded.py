import torch
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

device = torch.device("cuda")
model = FSDP(torch.nn.Linear(2, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    loss = 0.01 * model(torch.randn(4, 2, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    model.clip_grad_norm_(1.0)
    optimizer.step()
