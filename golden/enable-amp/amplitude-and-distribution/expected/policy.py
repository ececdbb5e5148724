import torch
from torch import nn
from torch.distributions import Categorical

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


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.pi, self.v = nn.Linear(4, 5), nn.Linear(4, 1)
    def forward(self, s):
        return Categorical(self.pi(s).softmax(-1)), self.v(s)
policy = Policy()
opt = torch.optim.Adam(policy.parameters(), 0.1)
for episode in range(30):
    logps, values, rewards = [], [], []
    for t in range(8):
        with torch.autocast(next(policy.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
            dist, value = policy(torch.ones(4))
        dist = to_float32(dist)
        value = value.float()
        action = dist.sample()
        logps.append(dist.log_prob(action))
        values.append(value)
        rewards.append(float(action.item() == 2))
    adv = torch.tensor(rewards) - torch.cat(values)
    loss = -(torch.stack(logps) * adv.detach()).mean() + adv.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
print(dist.probs.detach().numpy()[2])
