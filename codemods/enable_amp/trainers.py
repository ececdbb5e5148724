"""Libraries that run the training loop themselves, and have their own option for precision."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.torch.float64 import float64_programs
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, module_of, text
from ampfix.analysis.values.abstract import Made
from ampfix.analysis.values.calls import library_calls
from ampfix.analysis.values.origins import constant, origin
from ampfix.errors import EditError

_LIGHTNING = [
    f"{home}{inner}.Trainer"
    for home in ("lightning", "lightning.pytorch", "pytorch_lightning")
    for inner in ("", ".trainer", ".trainer.trainer")
]
_LIGHTNING_FROM_OPTIONS = [
    *(f"{name}.from_argparse_args" for name in _LIGHTNING),
    *(f"{home}.cli.LightningCLI" for home in ("lightning.pytorch", "pytorch_lightning")),
]
_ARGUMENTS = [
    "transformers.TrainingArguments",
    "transformers.training_args.TrainingArguments",
    "transformers.Seq2SeqTrainingArguments",
]
_TRAINERS = ["transformers.Trainer", "transformers.Seq2SeqTrainer"]
WORDS = ("lightning", "pytorch_lightning", "transformers")
NAMES = (
    "Trainer",
    "Seq2SeqTrainer",
    "LightningCLI",
    "TrainingArguments",
    "Seq2SeqTrainingArguments",
)


@dataclass(frozen=True, slots=True)
class Option:
    keyword: str
    value: str | int | bool


def trainer_calls(module: Module) -> Iterator[tuple[ast.Call, str]]:
    """The calls that settle a trainer's precision."""
    apis = (*_LIGHTNING, *_LIGHTNING_FROM_OPTIONS, *_ARGUMENTS, *_TRAINERS)
    for call, name in library_calls(module, *apis):
        given = origin(argument(call, 1, "args")) if name in _TRAINERS else ()
        if not any(isinstance(value, Made) and value.api in _ARGUMENTS for value in given):
            yield call, name


def _require_free(call: ast.Call, *keywords: str) -> None:
    """Options that come in a dictionary may hold the keyword already."""
    for packed in (keyword.value for keyword in call.keywords if keyword.arg is None):
        for value in origin(packed):
            node = value.node if isinstance(value, Made) else None
            keys = [constant(key) for key in node.keys] if isinstance(node, ast.Dict) else [...]
            if ... in keys or set(keys) & set(keywords):
                raise EditError(
                    f"its options come from `{text(packed)}`; set `{keywords[0]}` there"
                )


def _lightning(call: ast.Call, precision: str) -> Option | None:
    module = module_of(call)
    stated = requirements(module.project, "lightning", module.path)
    short = "bf16" if precision == "bfloat16" else "16"
    if given := argument(call, None, "precision"):
        current = str(constant(given))
        if current in (short, f"{short}-mixed"):
            return None
        if current not in ("32", "32-true", "None") or not isinstance(given, ast.Constant):
            raise EditError(f"the trainer has its own `precision={text(given)}`; change that")
    else:
        _require_free(call, "precision")
    if "Precision" in text(argument(call, None, "plugins") or call.func):
        raise EditError("a plug-in sets the trainer's precision; change that")
    # Lightning 2 still takes the old values, with a warning; Lightning 1 takes no others.
    if any(requirement.allows_older_than((2,)) for requirement in stated):
        return Option("precision", 16 if short == "16" else short)
    return Option("precision", f"{short}-mixed")


def _hugging_face(call: ast.Call, precision: str) -> Option | None:
    wanted, other = ("bf16", "fp16") if precision == "bfloat16" else ("fp16", "bf16")
    for keyword in (other, wanted):
        given = argument(call, None, keyword)
        if given and keyword == wanted and constant(given) is True:
            return None
        if given and not (isinstance(given, ast.Constant) and not given.value):
            raise EditError(f"the trainer has its own `{keyword}={text(given)}`; change that")
    _require_free(call, wanted, other)
    return Option(wanted, True)


def option_for(call: ast.Call, name: str, precision: str) -> Option | None:
    """The keyword to pass, or None if it is there. Raises `EditError` if it cannot be passed."""
    if double := module_of(call).project.once(float64_programs).at(call):
        raise EditError(f"the program computes in float64 ({cite(double)}), which autocast leaves")
    flag = "bf16" if precision == "bfloat16" else "fp16"
    if name in _TRAINERS:
        raise EditError(
            f"the trainer's arguments are not made in sight: give it "
            f"`TrainingArguments({flag}=True)`, or pass --{flag} if they come from the command line"
        )
    if name in _LIGHTNING_FROM_OPTIONS:
        raise EditError(
            "the trainer takes its options from the command line; set `precision` there"
        )
    return (_hugging_face if name in _ARGUMENTS else _lightning)(call, precision)
