import lightning
import torch

from line import Line

model = Line()
trainer = lightning.Trainer(max_epochs=1, logger=False)
trainer.fit(model)
guesses = torch.cat(trainer.predict(model, model.train_dataloader())).numpy()
