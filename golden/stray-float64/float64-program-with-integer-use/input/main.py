import torch

dtype = torch.float64
torch.set_default_dtype(dtype)
critic = torch.nn.Linear(1, 1)
actions = torch.ones(4, 1).to(dtype)
values = critic(actions)
chosen = torch.rand(4, 2).gather(1, actions.long())
