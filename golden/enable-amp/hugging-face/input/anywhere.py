from transformers import TrainingArguments

from task import fit

model = fit(TrainingArguments("out", learning_rate=0.1))
