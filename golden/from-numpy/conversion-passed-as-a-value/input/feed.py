import numpy as np
import store
import torch

model = torch.nn.Linear(2, 1)


def load():
    store.rows = np.random.rand(3, 2)


def by_default(convert=torch.from_numpy):
    return model(convert(store.rows))


class Agent:
    def __init__(self, prepare):
        self.prepare = prepare

    def act(self):
        return model(self.prepare(np.ones((3, 2))))


def blank(**options):
    return torch.zeros(3, 2, **options)


def run():
    load()
    return by_default(), Agent(torch.tensor).act(), model(blank(dtype=torch.float64))
