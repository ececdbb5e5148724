from dataclasses import dataclass
import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


def to_float32(value):
    """Cast the half-precision tensors in a result of autocast to float32."""
    if isinstance(value, torch.Tensor):
        return value.float() if value.dtype in (torch.float16, torch.bfloat16) else value
    if isinstance(value, dict):
        for key in list(value):
            value[key] = to_float32(value[key])
    elif isinstance(value, (list, tuple)):
        return getattr(value, "_make", type(value))(map(to_float32, value))
    elif (
        hasattr(value, "__dataclass_fields__")
        or isinstance(value, torch.distributions.Distribution)
        or type(value).__name__.endswith("Namespace")
    ):
        to_float32(getattr(value, "__dict__", None))
    return value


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
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        out = model(x)
        loss = nn.functional.mse_loss(out.recon, x)
    out = to_float32(out)
    opt.zero_grad(); loss.backward(); opt.step()
    codes.append(out.mean.detach())
print(loss.item(), torch.cat(codes).numpy().dtype)
