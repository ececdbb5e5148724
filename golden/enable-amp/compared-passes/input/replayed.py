import torch
from torch.distributions import Categorical

actor = torch.nn.Linear(3, 2)
optimizer = torch.optim.SGD(actor.parameters(), 1e-4)
for states, actions, old in torch.load("rollouts.pt"):
    policy = Categorical(logits=actor(states))
    ratio = (policy.log_prob(actions) - old).exp()
    loss = -ratio.clamp(0.8, 1.2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(policy.sample())
