import torch as th

critic = th.nn.Linear(2, 1)


def values(observations):
    seen = []
    for observation in observations:
        seen.append(th.from_numpy(observation).unsqueeze(0))
    return critic(th.cat(seen))
