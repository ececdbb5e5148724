import torch

# Set this to False to compute in float32.
USE_AMP = True


scaler = torch.amp.GradScaler("cuda" if torch.cuda.is_available() else "cpu", enabled=USE_AMP)


class Learner:
    __slots__ = ("model", "optimizer")

    def __init__(self):
        self.model = torch.nn.Linear(2, 2)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1)

    def step(self, x):
        with torch.autocast(next(self.model.parameters()).device.type, dtype=torch.float16, enabled=USE_AMP):
            loss = self.model(x).square().mean()
        self.optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(self.optimizer)
        scaler.update()


learner = Learner()
for batch in torch.randn(2, 4, 2):
    learner.step(batch)
