import lightning
import torch
import yaml


class Odds(lightning.LightningModule):
    def training_step(self, batch):
        return torch.nn.functional.binary_cross_entropy(self(batch[0]), batch[1])


lightning.Trainer(**yaml.safe_load(open("fit.yaml"))).fit(Odds())
