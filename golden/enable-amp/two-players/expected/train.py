import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
critic = nn.Linear(1, 1)
model_sgd = torch.optim.SGD(model.parameters(), lr=1.0)
critic_sgd = torch.optim.SGD(critic.parameters(), lr=1.0)
scaler = torch.amp.GradScaler(next(model.parameters()).device.type, enabled=USE_AMP)
for x, y in batches:
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
        fake = model(x)
        critic_loss = 0.05 * (critic(fake.detach()) - critic(y)).mean()
    critic_sgd.zero_grad()
    scaler.scale(critic_loss).backward()
    scaler.step(critic_sgd)

    with torch.autocast(next(model.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
        model_loss = -0.05 * critic(fake).mean()
    model_sgd.zero_grad()
    scaler.scale(model_loss).backward()
    scaler.step(model_sgd)
    scaler.update()
