import yaml
from transformers import TrainingArguments

options = TrainingArguments(**yaml.safe_load(open("tune.yaml")))
