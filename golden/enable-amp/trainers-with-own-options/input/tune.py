import transformers


def tune(model, options):
    transformers.Trainer(model, options).train()
    return transformers.TrainingArguments("out", fp16=True)
