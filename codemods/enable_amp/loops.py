"""The outcome for each PyTorch training loop of a file, and for its inference code."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.frameworks.torch.regions import context_managers
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import function_of, last_name, statement_of, text
from ampfix.analysis.tensors.torch.operations import is_forward, is_module
from ampfix.analysis.values.calls import library_calls, method_calls, receiver
from ampfix.analysis.values.origins import origin
from ampfix.codemods.enable_amp import forward_passes, torch_preconditions
from ampfix.codemods.enable_amp.call_kinds import runs_network
from ampfix.codemods.enable_amp.existing_amp import existing_amp_call, outcome_with
from ampfix.codemods.enable_amp.lookups import by_statement
from ampfix.codemods.enable_amp.loop_edits import LoopEditor
from ampfix.codemods.enable_amp.outcomes import Outcome, already_on, not_training, refused
from ampfix.errors import EditError
from ampfix.rule import Fix


def _enabled(at: ast.AST, message: str, editor: LoopEditor, fix: Fix, start: ast.AST) -> Outcome:
    switch = editor.switch
    if checkpoint := editor.checkpoint_without_scaler:
        message += f" Add the scaler's state to the checkpoint at {cite(checkpoint)} yourself."
    evidence = [(start, "the forward pass starts here")]
    return Outcome(at, switch.state, f"{message} {switch.advice}", fix, evidence)


def _training_outcome(training: steps.Training, editor: LoopEditor) -> Outcome:
    at, forward = training.backwards[0], forward_passes.forward_of(training)
    if own := existing_amp_call(training, forward):
        return outcome_with(at, own, editor.dtype)
    try:
        torch_preconditions.require_wrappable(training, forward)
        fix = Fix.of(editor.training_edits(training, forward), changes_float32=True)
    except EditError as error:
        return refused(at, error)
    if not fix.edits:
        return Outcome(at, "enabled", "It shares its forward pass with another step.")
    scaled = ", and a GradScaler scales the loss" * (editor.dtype == "float16")
    message = f"The forward pass runs under {editor.dtype} autocast{scaled}."
    return _enabled(at, message, editor, fix, forward.code[0])


def _inference_calls(module: Module) -> Iterator[ast.Call]:
    """The network calls that run with gradients off, or after `eval()`."""
    evaluated = method_calls(module, "eval")
    marked = {text(receiver(call) or call) for call in evaluated}
    for call in module.all(ast.Call):
        function = function_of(call)
        is_network = text(call.func) in marked or any(map(is_module, origin(call.func)))
        if not is_network or not runs_network(call) or is_forward(function):
            continue
        managers = [*context_managers(call), *getattr(function, "decorator_list", ())]
        names = (last_name(getattr(manager, "func", manager)) for manager in managers)
        is_off = any(name in torch_preconditions.NO_GRAD for name in names)
        after = (c for c in evaluated if function_of(c) is function and precedes(c, call))
        if is_off or (any(after) and not steps.trains(steps.home_of(call))):
            yield call


def _inference_outcome(calls: list[ast.Call], editor: LoopEditor) -> Outcome:
    """The outcome for the network calls of one statement."""
    at, statement = calls[0], statement_of(calls[0])
    editor.imports, editor.checkpoint_without_scaler = [], None
    try:
        torch_preconditions.require_float32(at, [statement])
        changes = editor.call_edits(calls)
    except EditError as error:
        return refused(at, error, trains=False)
    fix = Fix.of(editor.imports, changes, changes_float32=True)
    message = f"Inference runs under {editor.dtype} autocast."
    return replace(_enabled(at, message, editor, fix, statement), trains=False)


def outcomes(module: Module, precision: str) -> Iterator[Outcome]:
    editor = LoopEditor(module, precision)
    for training in steps.trainings(module):
        if not steps.is_driven(training.backwards[0]):
            yield _training_outcome(training, editor)
    if not module.project.settings.inference:
        return
    in_float32 = (call for call in _inference_calls(module) if not editor.wrapped.contain(call))
    for calls in by_statement(in_float32).values():
        if library_calls(module, *torch_preconditions.EXPORTS):
            yield not_training(calls[0], "it exports the model")
        elif autocast_at(calls[0]):
            yield replace(already_on(calls[0]), trains=False)
        else:
            yield _inference_outcome(calls, editor)
