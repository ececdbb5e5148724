import lightning as L
import torch
import torch.nn.functional as F


class Clicks(L.LightningModule):
    def training_step(self, batch, index):
        out = self(batch[0])
        out = torch.sigmoid(out)
        self.log("rate", out.mean())
        return F.binary_cross_entropy(out, batch[1])


L.Trainer(precision="16-mixed").fit(Clicks())
