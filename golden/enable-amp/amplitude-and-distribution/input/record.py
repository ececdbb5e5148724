from dataclasses import dataclass
import torch
from torch import nn
@dataclass
class Out:
    mean: torch.Tensor
    recon: torch.Tensor
class AE(nn.Module):
    def __init__(self):
        super().__init__()
        self.e, self.d = nn.Linear(4, 4), nn.Linear(4, 4)
    def forward(self, x):
        z = self.e(x)
        return Out(z, self.d(z))
model = AE()
opt = torch.optim.Adam(model.parameters(), 0.03)
codes = []
for x in torch.randn(60, 8, 4):
    out = model(x)
    loss = nn.functional.mse_loss(out.recon, x)
    opt.zero_grad(); loss.backward(); opt.step()
    codes.append(out.mean.detach())
print(loss.item(), torch.cat(codes).numpy().dtype)
