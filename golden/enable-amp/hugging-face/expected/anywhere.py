from transformers import TrainingArguments

from task import fit
import torch

# Set this to False to compute in float32.
USE_AMP = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)

model = fit(TrainingArguments("out", learning_rate=0.1, bf16=USE_AMP))
