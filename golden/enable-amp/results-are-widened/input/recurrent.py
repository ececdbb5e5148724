import torch
from torch import nn


class Tagger:
    def __init__(self):
        self.device = torch.device("cpu")
        self.stem = nn.Linear(4, 4)
        self.cell, self.head, self.guesses = nn.LSTM(4, 8), nn.Linear(8, 1), []
        self.optimizer = torch.optim.SGD([*self.cell.parameters(), *self.head.parameters()], 0.1)

    def error(self, x, state):
        out, state = self.cell(self.stem(x), state)
        guess = self.head(out)
        self.guesses.extend(guess.detach())
        return nn.functional.mse_loss(guess, x[:, :1]), state

    def fit(self, state=None):
        for x in torch.randn(3, 5, 4):
            loss, state = self.error(x, state)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            state = [part.detach() for part in state]
        return state


tagger = Tagger()
state = tagger.fit()
