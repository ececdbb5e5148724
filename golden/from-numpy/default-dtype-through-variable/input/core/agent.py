import torch


def act(policy, state):
    return policy(torch.from_numpy(state).unsqueeze(0))
