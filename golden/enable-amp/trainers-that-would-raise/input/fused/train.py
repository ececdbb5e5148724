import lightning as L
import torch


class Line(L.LightningModule):
    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), fused=True)


L.Trainer(gradient_clip_val=1.0).fit(Line())
