from torch import nn

from scaling import spread


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("spread", spread())
        self.fc = nn.Linear(2, 1)

    def forward(self, x):
        return self.fc(x / self.spread)
