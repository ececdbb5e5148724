from transformers import TrainingArguments

shared = {"output_dir": "out", "fp16": True}
options = TrainingArguments(**shared)
