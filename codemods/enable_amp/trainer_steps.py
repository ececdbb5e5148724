"""Checks and edits the user's code that a trainer library runs."""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks import configs
from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.frameworks.torch.regions import context_managers
from ampfix.analysis.frameworks.torch.steps import is_driven
from ampfix.analysis.frameworks.torch.trainers import Trainer, kind_of, option_values
from ampfix.analysis.library.third_party import ACCELERATE_CLIPS, INSTANTIATORS
from ampfix.analysis.library.trainers import LIGHTNING_STEPS
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import literal, module_of, text
from ampfix.analysis.values.calls import (
    library_calls,
    method_calls,
    receiver,
    statement_call,
    targets,
)
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp import torch_models, torch_preconditions
from ampfix.codemods.enable_amp.entry_points import (
    modules_with,
    program_files,
    program_method_calls,
)
from ampfix.codemods.enable_amp.torch_upcasts import Boundary
from ampfix.edits.half_values import nested_caster
from ampfix.edits.scalers import load_without_scaler
from ampfix.errors import EditError
from ampfix.sources.source import Edit

_UNSET = ("", "none", "null", "~", "0", "0.0")


def _trainer_driven_loops(module: Module) -> list[steps.Training]:
    found = (t for other in program_files(module, "backward") for t in steps.trainings(other))
    return [training for training in found if is_driven(training.backwards[0])]


def is_trained(module: Module, kind: str) -> bool:
    if kind in ("accelerate", "fabric", "deepspeed"):
        return any(map(is_driven, program_method_calls(module, "backward")))
    others = method_calls(module, "test", "validate", "evaluate", "predict")
    return bool(method_calls(module, "fit" if kind == "lightning" else "train")) or not others


def _lightning_steps(modules: list[Module], *names: str) -> list[ast.FunctionDef]:
    return [f for module in modules for f in module.all(ast.FunctionDef) if f.name in names]


def _upcast_results(module: Module, modules: list[Module]) -> Iterator[Edit]:
    """Cast to float32 what Lightning's steps store or predict, since they run under autocast."""
    for step in _lightning_steps(modules, *LIGHTNING_STEPS):
        yield from Boundary(list(step.body)).escaping_casts(step.body, step.name == "predict_step")
    has_step = _lightning_steps(modules, "predict_step")
    for call in () if has_step else method_calls(module, "predict"):
        apis = (getattr(value, "api", "") for value in origin(receiver(call)))
        is_trainer = any(kind_of(n) == "lightning" or n.endswith(INSTANTIATORS) for n in apis)
        if is_trainer and not statement_call(call):
            yield from nested_caster(call).around(call)


def _unscale_clips(module: Module, kind: str, modules: list[Module]) -> Iterator[Edit]:
    """Clip through the library's own function, which unscales the float16 gradients first."""
    hooks = _lightning_steps(modules, "training_step", "on_after_backward")
    for read in (read for hook in hooks for read in steps.gradient_reads(hook) if api(read)):
        raise EditError(f"{cite(read)} would clip scaled gradients; use `gradient_clip_val`")
    for training in _trainer_driven_loops(module) if kind in ("accelerate", "fabric") else ():
        driver = text(receiver(training.backwards[0]) or training.backwards[0])
        for read in (read for home in training.homes for read in steps.gradient_reads(home)):
            name = api(read).rpartition(".")[2]
            accumulates = any(".accumulate(" in text(manager) for manager in context_managers(read))
            waits = any("sync_gradients" in text(branch.test) for branch, _ in branches_to(read))
            is_plain = kind == "accelerate" and name in ACCELERATE_CLIPS
            is_beside = steps.home_of(read) is steps.home_of(training.backwards[0])
            if (accumulates and not waits) or not (is_plain and is_beside):
                raise EditError(
                    f"{cite(read)} would see scaled gradients; let `{driver}` clip them"
                )
            assert isinstance(read, ast.Call)
            yield from edits.replace(read.func, f"{driver}.{name}")


def _require_clippable(trainer: Trainer, modules: list[Module]) -> None:
    """Raise if Lightning would clip for a fused optimizer, which it refuses under AMP."""
    module = module_of(trainer.call)
    if all(str(value).lower() in _UNSET for value in option_values(trainer, "gradient_clip_val")):
        return
    files = (*modules, *program_files(module, "fused"))
    keywords = (k for file in files for k in file.all(ast.keyword) if k.arg == "fused")
    places = [cite(k) for k in keywords if literal(k.value) not in (False, None)]
    sections = configs.sections(module, "fused")
    places += (s.path for s in sections if str(s.get("fused")).lower() in configs.TRUE)
    if places:
        raise EditError(
            f"Lightning cannot clip for a fused optimizer ({places[0]}) in mixed precision. "
            "Take out `fused` or `gradient_clip_val`"
        )


def _resumptions(module: Module) -> Iterator[Edit]:
    """Let Accelerate resume from a checkpoint that has no scaler."""
    for call in program_method_calls(module, "load_state"):
        if (owner := receiver(call)) and steps.is_driver(owner) and not targets(call):
            yield from load_without_scaler(call, owner)


def fixes(trainer: Trainer, precision: str, switch: str = "") -> list[Edit]:
    """The edits besides the option itself. Raises `EditError` if the program would not learn."""
    call, kind, module = trainer.call, trainer.kind, module_of(trainer.call)
    project = module.project.repository
    torch_preconditions.require_float32(call)
    for section in configs.sections(module, "LBFGS") if trainer.built else ():
        if section.get("_target_") == "torch.optim.LBFGS":
            raise EditError(f"the optimizer ({section.path}) {torch_preconditions.LINE_SEARCH}")
    for other in program_files(module, "LBFGS"):
        for lbfgs, _ in library_calls(other, "torch.optim.LBFGS"):
            raise EditError(f"the optimizer ({cite(lbfgs)}) {torch_preconditions.LINE_SEARCH}")
    hooks = [*LIGHTNING_STEPS, "on_after_backward"] if kind == "lightning" else []
    by_name = trainer.built  # Hydra names the module in a config too.
    modules = modules_with(project, *hooks) if by_name else program_files(module, *hooks)
    found = list(_upcast_results(module, modules)) if kind == "lightning" else []
    if kind == "lightning":
        _require_clippable(trainer, modules)
    elif not program_files(module, "keep_fp32_wrapper"):
        for export in torch_models.program_calls(module, *torch_preconditions.EXPORTS):
            raise EditError(
                f"it also exports the model ({cite(export)}), which the trainer leaves under "
                "autocast. Move that to a script that loads the weights"
            )
    found += torch_models.fixes(module, precision, switch, bool(by_name))
    if precision == "float16":
        try:
            for at in (call, *(other.tree for other in modules)):
                torch_preconditions.require_scalable(at)
            found += _unscale_clips(module, kind, modules)
            found += _resumptions(module) if kind == "accelerate" else ()
        except EditError as error:
            raise EditError(f"{error}. bfloat16 needs no scaler") from None
    return found
