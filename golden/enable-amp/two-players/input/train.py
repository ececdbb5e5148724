import torch
from torch import nn

torch.manual_seed(0)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(7)]
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
critic = nn.Linear(1, 1)
model_sgd = torch.optim.SGD(model.parameters(), lr=1.0)
critic_sgd = torch.optim.SGD(critic.parameters(), lr=1.0)
for x, y in batches:
    fake = model(x)
    critic_loss = 0.05 * (critic(fake.detach()) - critic(y)).mean()
    critic_sgd.zero_grad()
    critic_loss.backward()
    critic_sgd.step()

    model_loss = -0.05 * critic(fake).mean()
    model_sgd.zero_grad()
    model_loss.backward()
    model_sgd.step()
