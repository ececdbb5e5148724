"""What is known of the libraries that run a training loop, and of their precision options."""

import re

from ampfix.analysis.library.names import words

NAMES = words("""
    Trainer Seq2SeqTrainer Fabric LightningCLI Accelerator HfArgumentParser TrlParser instantiate
    TrainingArguments Seq2SeqTrainingArguments SFTConfig DPOConfig GRPOConfig RewardConfig deepspeed
""")
"""A file that sets up a trainer has one of these names."""
FACTORY_METHODS = words("from_argparse_args initialize")
KINDS = {
    "lightning": r"(pytorch_)?lightning(\.\w+)*\.(Trainer(\.from_argparse_args)?|LightningCLI)",
    "fabric": r"lightning(_fabric)?(\.\w+)*\.Fabric",
    "accelerate": r"accelerate(\.\w+)*\.Accelerator",
    "transformers": r"(transformers|trl)(\.\w+)*\."
    r"(\w*TrainingArguments|(SFT|DPO|GRPO|Reward)Config|(HfArgument|Trl)Parser|(Seq2Seq)?Trainer)",
    "deepspeed": r"deepspeed\.initialize",
}
"""The calls that set up each kind of trainer."""
OPTIONS = {
    "lightning": ("precision",),
    "fabric": ("precision",),
    "accelerate": ("mixed_precision",),
    "transformers": ("fp16", "bf16"),
}
"""The options that set its precision."""
MIXED_OPTIONS = {
    **dict.fromkeys(("16", "16-mixed", "fp16"), "float16"),
    **dict.fromkeys(("bf16", "bf16-mixed"), "bfloat16"),
}

LIGHTNING = re.compile(r"(pytorch_)?lightning(\.\w+)*\.(Trainer|Fabric)")
LIGHTNING_STEPS = words("training_step validation_step test_step predict_step")

BACKWARD_OWNER = re.compile(r"(?i)accelerat|fabric|engine|deepspeed")
"""The objects that take the backward pass for a loop, as in `accelerator.backward(loss)`."""

INSTANTIATE = "hydra.utils.instantiate"
CLASS_KEYS = ("_target_", "class_path")
"""The keys under which the configs of Hydra and LightningCLI name a class."""
