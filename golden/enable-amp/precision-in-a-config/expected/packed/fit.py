import lightning
import torch
import yaml


class Odds(lightning.LightningModule):
    def training_step(self, batch):
        bce_input = self(batch[0])
        with torch.autocast(bce_input.device.type, enabled=False):
            return torch.nn.functional.binary_cross_entropy(bce_input.float(), batch[1].float())


lightning.Trainer(**yaml.safe_load(open("fit.yaml"))).fit(Odds())
