import torch
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.lstm, self.head = nn.Linear(2, 4), nn.LSTM(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        x = self.stem(x)
        first = x[:1].contiguous()
        out, _ = self.lstm(input=x, hx=(first, first))
        return self.head(out)


input = None
device = torch.device("cuda")
model = Tagger().to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    loss = model(torch.randn(4, 3, 2, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
