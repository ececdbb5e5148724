from torch import nn

from buffer import Replay


class Agent:
    def __init__(self):
        self.q = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
        self.memory = Replay("cpu")

    def update(self):
        return self.learn(self.memory.draw())

    def learn(self, batch):
        seen, moves, gains = batch
        loss = nn.functional.huber_loss(self.q(seen).gather(1, moves), gains)
        loss.backward()
        return loss
