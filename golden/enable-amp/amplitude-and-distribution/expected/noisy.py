import argparse, torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

p = argparse.ArgumentParser()
p.add_argument("--amp", type=float, default=0.0, help="amplitude of the noise")
args = p.parse_args()
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(60, 8, 4):
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        loss = nn.functional.mse_loss(model(x + args.amp * torch.randn(8, 4)), x[:, :1])
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
