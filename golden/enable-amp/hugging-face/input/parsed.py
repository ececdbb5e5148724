from transformers import HfArgumentParser, TrainingArguments

from task import fit

parser = HfArgumentParser(TrainingArguments)
model = fit(parser.parse_args_into_dataclasses()[0])
