"""Sets the precision option of Lightning, Fabric, Accelerate and the Hugging Face Trainer."""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks import configs
from ampfix.analysis.frameworks.torch.trainers import Trainer, kind_of, takes_arguments, trainers
from ampfix.analysis.frameworks.versions import may_be_older_than
from ampfix.analysis.library.third_party import ARGUMENT_BUILDERS
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, last_name, literal, module_of, parent, text
from ampfix.analysis.tensors.torch.operations import library_name
from ampfix.analysis.values.abstract import AllocationSite, Class, whole_of
from ampfix.analysis.values.calls import method_calls
from ampfix.analysis.values.classes import library_bases
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.lookups import require_version
from ampfix.codemods.enable_amp.outcomes import (
    Outcome,
    already_on,
    needs_flag,
    not_training,
    refused,
)
from ampfix.codemods.enable_amp.switches import HAS_GPU, NAME, has_bfloat16
from ampfix.codemods.enable_amp.trainer_options import NeedsFlag, Option
from ampfix.codemods.enable_amp.trainer_steps import fixes, is_trained
from ampfix.errors import EditError
from ampfix.rule import Fix
from ampfix.sources.source import Edit


def _option(call: ast.Call, kind: str, precision: str) -> Option:
    module, is_bf16 = module_of(call), precision == "bfloat16"
    if is_bf16 and (first := {"transformers": (4, 13), "lightning": (1, 5)}.get(kind)):
        require_version(module, kind, first, "bfloat16")
    word = "bf16" if is_bf16 else "fp16"
    if kind == "accelerate":
        return Option("mixed_precision", (word,))
    if kind == "transformers":
        on_cpu = literal(argument(call, None, "use_cpu")) is True
        has_bf16 = "True" if on_cpu else f"{HAS_GPU} and {has_bfloat16(module)}"
        return Option(word, (True,), has_bf16 if is_bf16 else HAS_GPU)
    values: tuple[str | int, ...] = ("bf16-mixed", "bf16") if is_bf16 else ("16-mixed", 16, "16")
    # Lightning 2 still takes the old values, with a warning; Lightning 1 takes no others.
    is_old = may_be_older_than(module, "lightning", (2,))
    return Option("precision", (*values[1:], values[0]) if is_old else values)


def _lightning(call: ast.Call, option: Option) -> list[Edit]:
    name = last_name(call.func)
    if "Precision" in text(argument(call, None, "plugins") or call.func):
        raise EditError("a plug-in sets the trainer's precision; change that")
    if name == "from_argparse_args" and not argument(call, None, "precision"):
        raise NeedsFlag(f"pass --precision {option.values[0]}")
    if not api(call).endswith("LightningCLI"):
        return option.in_call(call)
    found = configs.sections(module_of(call), "trainer", "trainer")
    if found := [s for s in found if s.get("precision") not in (None, "null")] or found:
        return option.in_sections(call, found)
    defaults = argument(call, None, "trainer_defaults")
    if isinstance(defaults, ast.Dict):
        return option.in_dictionary(defaults)
    if defaults:
        raise NeedsFlag(f"pass --trainer.precision {option.values[0]}")
    entry = f"{{{edits.quoted(call, 'precision')}: {option.written(call)[0]}}}"
    return edits.set_keyword(call, "trainer_defaults", entry)


def _deepspeed_file(launch: configs.Section) -> str | None:
    """The DeepSpeed config of a launch file. Accelerate rejects `mixed_precision` beside it."""
    inner = launch.section("deepspeed_config")
    return inner.get("deepspeed_config_file") if inner else None


def _accelerate(call: ast.Call, option: Option) -> list[Edit]:
    """Edit the file that `accelerate launch` reads, if any: an argument would override it."""
    launched = configs.sections(module_of(call), "distributed_type")
    found = [section for section in launched if section.get("distributed_type")]
    if len(found) == 1 and (own := _deepspeed_file(found[0])):
        raise NeedsFlag(f"set `{option.values[0]}.enabled` to true in {own}")
    if found and not argument(call, None, option.keyword):
        if found[1:]:
            raise NeedsFlag(f"pass --mixed_precision {option.values[0]} to `accelerate launch`")
        return option.in_sections(call, found)
    return option.in_call(call)


def _hugging_face(call: ast.Call, option: Option) -> list[Edit]:
    module, flag = module_of(call), f"--{option.keyword}"
    other = option.opposite
    if takes_arguments(api(call)):
        raise NeedsFlag(f"give the trainer `TrainingArguments({option.keyword}=True)`")
    if not api(call).endswith("Parser"):
        changes, opposite = option.in_call(call), argument(call, None, other)
        if changes and opposite:
            option.require_opposite_off(literal(opposite), cite(opposite))
        return changes
    if any(argument(c, None, option.keyword) for c in method_calls(module, "set_defaults")):
        return []
    if not method_calls(module, "parse_args_into_dataclasses", "parse_args_and_config"):
        if found := [s for s in configs.sections(module, "output_dir") if s.get("output_dir")]:
            return option.in_sections(call, found)
        raise NeedsFlag(f"set `{option.keyword}` to true in its config")
    scripts = module.project.workspace.support.values()
    statement = parent(call)
    if not isinstance(statement, ast.Assign) or any(
        f"--{other}".encode() in s.code for s in scripts
    ):
        raise NeedsFlag(f"pass {flag}, and not --{other}")
    value, setup = option.written(call)
    line = f"{text(statement.targets[0])}.set_defaults({option.keyword}={value})"
    return [*setup, *edits.insert_after(statement, [line])]


def _outcome(trainer: Trainer, precision: str) -> Outcome:
    call, kind, built = trainer.call, trainer.kind, list(trainer.built)
    module = module_of(call)
    trains = api(call).endswith("LightningCLI") or is_trained(module, kind)
    if not (trains or module.project.settings.inference):
        return not_training(call)
    if kind == "deepspeed":
        word = "bf16" if precision == "bfloat16" else "fp16"
        return needs_flag(call, f"set `{word}.enabled` to true in its DeepSpeed config")
    setter = {"accelerate": _accelerate, "transformers": _hugging_face}.get(kind, _lightning)
    try:
        option = _option(call, kind, precision)
        try:
            if built and not argument(call, None, option.keyword):
                changes = option.in_sections(call, built)
            else:
                changes = setter(call, option)
        except NeedsFlag as instruction:
            fixes(trainer, precision)
            return needs_flag(call, str(instruction))
        if not changes:
            return already_on(call)
        has_switch = any(edit.path == module.path and NAME in edit.text for edit in changes)
        changes += fixes(trainer, precision, NAME * has_switch)
    except EditError as error:
        return refused(call, error)
    files = sorted(
        {edit.path for edit in changes if edit.path not in module.project.overlay.sources}
    )
    where = f" in {', '.join(files)}" * bool(files)
    message = f"The trainer computes in {precision}. `{option.keyword}`{where} is the switch."
    evidence = [(call, "this settles the precision of the training step")]
    return Outcome(
        call, "enabled", message, Fix.of(changes, changes_float32=True), evidence, trains
    )


def _is_configured_elsewhere(call: ast.Call, name: str) -> bool:
    """Whether to skip a Hugging Face call that does not decide the precision.

    A `Trainer` takes it from `TrainingArguments`, and a parser may not build those at all.
    """
    if name.endswith("Parser"):
        nodes = (node for node in ast.walk(call) if isinstance(node, ast.Name | ast.Attribute))
        given = (value for node in nodes for value in origin(node))
        names = (
            n
            for v in given
            for n in (library_bases(v.node) if isinstance(v, Class) else [library_name(v)])
        )
        return not any(kind_of(name) and not name.endswith("Parser") for name in names)
    if not takes_arguments(name):
        return False
    arguments = (whole_of(value) for value in origin(argument(call, 1, "args")))
    apis = (value.api for value in arguments if isinstance(value, AllocationSite))
    return any(kind_of(each) or each.startswith(ARGUMENT_BUILDERS) for each in apis)


def outcomes(module: Module, precision: str) -> Iterator[Outcome]:
    for trainer in trainers(module):
        if not _is_configured_elsewhere(trainer.call, api(trainer.call)):
            yield _outcome(trainer, precision)
