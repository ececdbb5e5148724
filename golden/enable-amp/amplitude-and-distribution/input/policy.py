import torch
from torch import nn
from torch.distributions import Categorical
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
        dist, value = policy(torch.ones(4))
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
