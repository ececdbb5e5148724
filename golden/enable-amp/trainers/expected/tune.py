from transformers import Trainer, TrainingArguments


def tune(model):
    options = TrainingArguments(
        output_dir="out",
        num_train_epochs=2,
        bf16=True,
    )
    Trainer(model=model, args=options).train()
