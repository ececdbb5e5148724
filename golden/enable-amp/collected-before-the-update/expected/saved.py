import torch
from torch import nn

from levers import Levers

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
policy, levers = nn.Linear(2, 2), Levers()
optimizer = torch.optim.Adam(policy.parameters(), lr=0.1)
scaler = torch.amp.GradScaler(next(policy.parameters()).device.type, enabled=USE_AMP)
policy.saved = []


def choose(hint):
    with torch.autocast(next(policy.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
        odds = torch.distributions.Categorical(policy(hint).softmax(-1).float())
    lever = odds.sample()
    policy.saved.append(odds.log_prob(lever))
    return lever.item()


def finish(rewards):
    terms = []
    for log_prob, reward in zip(policy.saved, rewards):
        terms.append(-log_prob * (reward - 0.5))
    optimizer.zero_grad()
    scaler.scale(torch.stack(terms).mean()).backward()
    scaler.step(optimizer)
    scaler.update()
    del policy.saved[:]


for episode in range(25):
    finish([levers.pull(choose(levers.observe())) for _ in range(8)])
