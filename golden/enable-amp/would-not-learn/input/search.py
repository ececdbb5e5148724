import lightning
import torch


class Fit(lightning.LightningModule):
    def configure_optimizers(self):
        return torch.optim.LBFGS(self.parameters())


lightning.Trainer().fit(Fit())
