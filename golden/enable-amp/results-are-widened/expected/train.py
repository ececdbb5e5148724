import torch
from torch import nn

import nets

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


torch.manual_seed(0)
device = torch.device("cpu")
data = [(x, x[:, :1] - x[:, 1:2]) for x in torch.randn(40, 16, 4, device=device)]
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
second = vars(nets)["TwoHeads"]()
optimizer = torch.optim.SGD([*model.parameters(), *second.parameters()], lr=0.05)
total, kept, extras = 0.0, [], []
for number, (x, y) in enumerate(data):
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        out = model(x)
        heads = second(x)
        loss = nn.functional.mse_loss(out + heads["guess"], y)
        if number > 5:
            extra = model(-x)
            extra = extra.float()
            loss = loss + 0.1 * nn.functional.mse_loss(extra, -y)
    out = out.float()
    heads = to_float32(heads)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += out.detach().abs().mean()
    kept.append(heads)
    if number > 5:
        extras.append(extra.detach().numpy())
