import lightning as L
import torch
import torch.nn.functional as F


class Clicks(L.LightningModule):
    def training_step(self, batch, index):
        out = self(batch[0])
        raw_logits = out
        out = torch.sigmoid(raw_logits)
        self.log("rate", out.mean())
        return F.binary_cross_entropy_with_logits(raw_logits, batch[1])


L.Trainer(precision="16-mixed").fit(Clicks())
