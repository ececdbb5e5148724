import torch
from torch import nn


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Linear(3, 1)

    def forward(self, states):
        mean = torch.tanh(self.mean(states))
        return torch.distributions.Normal(mean, 0.01)


torch.manual_seed(0)
actor, states = Actor(), torch.ones(64, 3)
optimizer = torch.optim.SGD(actor.parameters(), 1e-4)
with torch.no_grad():
    choice = actor(states)
    actions = choice.sample()
    old = choice.log_prob(actions)
for _ in range(1):
    ratio = torch.exp(actor(states).log_prob(actions) - old)
    loss = -ratio.clamp(0.8, 1.2).mean()
    loss.backward()
    optimizer.step()
first = ratio.detach()
