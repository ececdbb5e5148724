import torch
from torch import nn

from levers import Levers

torch.manual_seed(0)
policy, levers = nn.Linear(2, 2), Levers()
optimizer = torch.optim.Adam(policy.parameters(), lr=0.1)


def play(turns):
    log_probs, rewards = [], []
    for _ in range(turns):
        scores = policy(levers.observe()).log_softmax(-1)
        lever = torch.multinomial(scores.exp(), 1)
        reward = levers.pull(lever.item())
        log_probs.append(scores[lever])
        rewards.append(reward - 0.5)
    return torch.cat(log_probs), torch.tensor(rewards)


for episode in range(25):
    log_probs, rewards = play(8)
    loss = -(log_probs * rewards).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
