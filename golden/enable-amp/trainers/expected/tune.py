from transformers import Trainer, TrainingArguments
import torch

# Set this to False to compute in float32.
USE_AMP = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


def tune(model):
    options = TrainingArguments(
        output_dir="out",
        num_train_epochs=2,
        bf16=USE_AMP,
    )
    Trainer(model=model, args=options).train()
