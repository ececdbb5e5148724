from transformers import HfArgumentParser, TrainingArguments

from task import fit
import torch

# Set this to False to compute in float32.
USE_AMP = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)

parser = HfArgumentParser(TrainingArguments)
parser.set_defaults(bf16=USE_AMP)
model = fit(parser.parse_args_into_dataclasses()[0])
