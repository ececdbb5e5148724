from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
import torch
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

# Set this to False to compute in float32.
USE_AMP = True

device = torch.device("cuda")
model = FSDP(torch.nn.Linear(2, 2).to(device))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
scaler = ShardedGradScaler(device.type, enabled=USE_AMP)
for _ in range(2):
    with torch.autocast(device.type, dtype=torch.float16, enabled=USE_AMP):
        loss = 0.01 * model(torch.randn(4, 2, device=device)).square().mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    model.clip_grad_norm_(1.0)
    scaler.step(optimizer)
    scaler.update()
