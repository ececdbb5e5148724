import lightning
import torch
from torch import nn


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = nn.Linear(4, 1), []

    def forward(self, x):
        return self.layer(x)

    def training_step(self, x):
        guess = self(x)
        self.seen.append(guess.detach().float())
        return nn.functional.mse_loss(guess, x[:, :1])

    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.randn(160, 4), batch_size=8)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.2)
