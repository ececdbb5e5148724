import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
amp = torch.rand(8, 1)
for x in torch.randn(60, 8, 4):
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        loss = nn.functional.mse_loss(model(x), amp * x[:, :1])
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
