from transformers import HfArgumentParser, TrainingArguments

from task import fit

model = fit(HfArgumentParser(TrainingArguments).parse_json_file("args.json")[0])
