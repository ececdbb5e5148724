import copy

import torch
from torch import nn
from torch.distributions import Normal


class Agent:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 2))
        self.old_actor = copy.deepcopy(self.actor)
        self.optimizer = torch.optim.SGD(self.actor.parameters(), 1e-4)

    @torch.no_grad()
    def act(self, states):
        mean = self.old_actor(states)
        choice = Normal(mean, 0.01)
        actions = choice.sample()
        return actions, choice.log_prob(actions).sum(-1)

    def learn(self, states, actions, old):
        mean = self.actor(states)
        log_ratio = Normal(mean, 0.01).log_prob(actions).sum(-1) - old
        weights = torch.exp(log_ratio)
        loss = -torch.min(weights, torch.clamp(weights, 0.8, 1.2)).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return weights.detach()


torch.manual_seed(0)
agent, states = Agent(), torch.randn(16, 3)
first = agent.learn(states, *agent.act(states))
