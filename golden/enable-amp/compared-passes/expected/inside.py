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


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Linear(3, 1)

    def forward(self, states):
        mean = torch.tanh(self.mean(states))
        return torch.distributions.Normal(mean.float(), 0.01)


torch.manual_seed(0)
actor, states = Actor(), torch.ones(64, 3)
optimizer = torch.optim.SGD(actor.parameters(), 1e-4)
with torch.no_grad():
    with torch.autocast(next(actor.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        choice = to_float32(actor(states))
    actions = choice.sample()
    old = choice.log_prob(actions)
for _ in range(1):
    with torch.autocast(next(actor.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        ratio = torch.exp(to_float32(actor(states)).log_prob(actions) - old)
        loss = -ratio.clamp(0.8, 1.2).mean()
    ratio = ratio.float()
    loss.backward()
    optimizer.step()
first = ratio.detach()
