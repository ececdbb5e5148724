import torch
from torch import nn

from levers import Levers

# Set this to False to compute in float32.
USE_AMP = True

torch.manual_seed(0)
policy, levers = nn.Linear(2, 2), Levers()
optimizer = torch.optim.Adam(policy.parameters(), lr=0.1)
scaler = torch.amp.GradScaler(next(policy.parameters()).device.type, enabled=USE_AMP)


def play(turns):
    log_probs, rewards = [], []
    for _ in range(turns):
        with torch.autocast(next(policy.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
            scores = policy(levers.observe()).log_softmax(-1)
            lever = torch.multinomial(scores.exp(), 1)
        scores = scores.float()
        reward = levers.pull(lever.item())
        log_probs.append(scores[lever])
        rewards.append(reward - 0.5)
    return torch.cat(log_probs), torch.tensor(rewards)


for episode in range(25):
    log_probs, rewards = play(8)
    loss = -(log_probs * rewards).mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
