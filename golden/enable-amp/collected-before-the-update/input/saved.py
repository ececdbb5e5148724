import torch
from torch import nn

from levers import Levers

torch.manual_seed(0)
policy, levers = nn.Linear(2, 2), Levers()
optimizer = torch.optim.Adam(policy.parameters(), lr=0.1)
policy.saved = []


def choose(hint):
    odds = torch.distributions.Categorical(policy(hint).softmax(-1))
    lever = odds.sample()
    policy.saved.append(odds.log_prob(lever))
    return lever.item()


def finish(rewards):
    terms = []
    for log_prob, reward in zip(policy.saved, rewards):
        terms.append(-log_prob * (reward - 0.5))
    optimizer.zero_grad()
    torch.stack(terms).mean().backward()
    optimizer.step()
    del policy.saved[:]


for episode in range(25):
    finish([levers.pull(choose(levers.observe())) for _ in range(8)])
