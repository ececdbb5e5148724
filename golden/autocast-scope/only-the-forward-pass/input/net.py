import torch


def play(policy, env, optimizer, state):
    optimizer.zero_grad()
    with torch.autocast("cuda"):
        action = policy(state)
        reward = env.step(action)
        loss = -(action * reward).mean()
    loss.backward()
    optimizer.step()
