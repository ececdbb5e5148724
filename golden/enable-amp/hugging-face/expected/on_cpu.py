from transformers import TrainingArguments

from task import fit

# Set this to False to compute in float32.
USE_AMP = True

model = fit(TrainingArguments("out", learning_rate=0.1, use_cpu=True, bf16=USE_AMP))
