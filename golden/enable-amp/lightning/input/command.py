from lightning.pytorch.cli import LightningCLI

from line import Line

model = LightningCLI(Line, save_config_callback=None).model
