import numpy as np
import torch


def as_batch(**fields):
    return torch.tensor(np.array([fields["state"]]))


def forwarded(convert=as_batch, **options):
    return convert(**options)


class Agent:
    def __init__(self, network, prepare=forwarded):
        self.network, self.prepare = network, prepare

    def act(self, state):
        return self.network(self.prepare(state=state))


agent = Agent(torch.nn.Linear(2, 3))


def play():
    return agent.act(np.random.uniform(-1, 1, 2))
