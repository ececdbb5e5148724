from pytorch_lightning import Trainer

trainer = Trainer(gpus=1, precision="bf16")
