"""Combines the outcomes of loops and trainers into one state for each script and notebook."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.library.third_party import (
    TRAINERS,
    UNSUPPORTED_TRAINER_METHODS,
    UNSUPPORTED_TRAINERS,
)
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.nodes import brief, end_of, last_name, module_of
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.origins import api
from ampfix.codemods.enable_amp.entry_points import entry_files, running_calls, running_code
from ampfix.codemods.enable_amp.outcomes import Outcome, needs_flag, not_training, refused
from ampfix.codemods.enable_amp.torch_preconditions import NO_GRAD
from ampfix.results import Program, State
from ampfix.rule import Site

_UNKNOWN_LOOP = (
    "is in no training loop that ampfix knows. Use the option of the library that runs it, or put "
    "`torch.autocast` round the forward pass"
)
_STATE_PRIORITY: tuple[State, ...] = ("enabled", "flag", "already-on", "refused", "not-training")
_FRAMEWORKS = ("torch", "keras", "tf_keras", *TRAINERS, *UNSUPPORTED_TRAINERS)


def _seems_to_train(call: ast.Call) -> bool:
    if last_name(call.func) in UNSUPPORTED_TRAINER_METHODS:
        module = module_of(call)
        return any(module.path in module.project.mentioning(name) for name in UNSUPPORTED_TRAINERS)
    return bool(steps.steps_optimizer(call))


def _fallback_outcome(calls: list[ast.Call]) -> Outcome | None:
    """The most likely outcome for a program in which no training loop was found."""
    for call in calls:
        if last_name(call.func) == "backward" and steps.is_driven(call):
            return needs_flag(
                call, f"set the precision where `{brief(receiver(call) or call)}` is made"
            )
    if step := next(filter(_seems_to_train, calls), None):
        return refused(step, f"the step at {cite(step)} {_UNKNOWN_LOOP}")
    if optimizer := next(filter(_makes_optimizer, calls), None):
        return not_training(optimizer, "no training step was found")
    return next((not_training(c) for c in calls if last_name(c.func) in ("eval", *NO_GRAD)), None)


def _makes_optimizer(call: ast.AST) -> bool:
    return api(call).startswith("torch.optim.")


def _program(project: Project, path: str, outcomes: list[Outcome]) -> Program:
    deciding = [outcome for outcome in outcomes if outcome.trains] or outcomes
    state = min((outcome.state for outcome in deciding), key=_STATE_PRIORITY.index)
    unfinished = [o for o in deciding if o.state in ("flag", "refused") and o.state != state]
    messages = list(dict.fromkeys(o.message for o in deciding if o.state == state))
    messages += (f"At {project.place(outcome.at)}: {outcome.message}" for outcome in unfinished)
    fixes = tuple(project.place(outcome.at) for outcome in deciding if outcome.fix)
    is_partly = unfinished and state in ("enabled", "already-on")
    module = project.module(path) if fixes else None
    code = tuple(
        (project.place(node), project.place(Site(module_of(node).path, end_of(node) - 1)))
        for node in (running_code(module) if module else ())
        if not isinstance(node, ast.ClassDef)
    )
    state = "partly-enabled" if is_partly else state
    return Program(path, state, " ".join(messages), fixes, code=code)


def programs(project: Project, outcomes: list[Outcome]) -> Iterator[Program]:
    """The state of each program. A loop that none is seen to reach is listed under its file."""
    found: dict[str, list[Outcome]] = {}
    fallbacks: dict[str, Outcome] = {}
    for module in project.modules(entry_files(project, *_FRAMEWORKS)):
        calls = running_calls(*module.tree.body)
        reached = {
            *calls,
            *(o.at for o in outcomes if isinstance(o.at, ast.stmt) and module_of(o.at) is module),
        }
        own = found[module.path] = [outcome for outcome in outcomes if outcome.at in reached]
        if not any(outcome.trains for outcome in own) and (fallback := _fallback_outcome(calls)):
            fallbacks[module.path] = fallback
    placed = {outcome.at for own in found.values() for outcome in own}
    for outcome in (outcome for outcome in outcomes if outcome.at not in placed):
        path = module_of(outcome.at).path
        importers = closure([path], project.imports.importers).intersection(fallbacks)
        likely = [
            u for u in sorted(importers) if fallbacks[u].trains or _makes_optimizer(fallbacks[u].at)
        ]
        for importer in likely or [path]:
            found.setdefault(importer, []).append(outcome)
    for path, own in sorted(found.items()):
        if path in fallbacks and not any(o.trains or not fallbacks[path].trains for o in own):
            own.append(fallbacks[path])
        if own:
            yield _program(project, path, own)
