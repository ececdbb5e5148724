import torch


class Learner:
    __slots__ = ("model", "optimizer")

    def __init__(self):
        self.model = torch.nn.Linear(2, 2)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1)

    def step(self, x):
        loss = self.model(x).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


learner = Learner()
for batch in torch.randn(2, 4, 2):
    learner.step(batch)
