import torch
import torch.nn.functional as F


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.score = torch.nn.Linear(4, 1)

    def forward(self, x, y):
        return F.binary_cross_entropy(self.score(x).sigmoid().clamp(0.01, 0.99), y)


head = torch.fx.symbolic_trace(Head())
with torch.autocast("cuda"):
    loss = head(torch.ones(2, 4), torch.ones(2, 1))
