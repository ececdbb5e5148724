import lightning as L, torch
from torch import nn
class Odds(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.l = nn.Linear(4, 1)
        self.bce = nn.BCEWithLogitsLoss()
    def forward(self, x):
        s = self.l(x)
        return s.masked_fill(s > 50, max(-1e9, torch.finfo(s.dtype).min))
    def training_step(self, x):
        raw_logits = self(x)
        self.best = self.l(x).detach().float().numpy().max()
        return self.bce(raw_logits, (x[:, :1] > 0).float())
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)
