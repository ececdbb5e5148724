import torch
import torch.nn as nn


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(4, 8)
        self.out = nn.Linear(8, 2)

    def forward(self, x):
        return self.out(torch.relu(self.hidden(x)))

    def act(self, observation):
        observation = torch.from_numpy(observation).float().unsqueeze(0)
        return self.forward(observation).argmax().item()
