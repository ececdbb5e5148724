"""Keras programs whose trained weights are themselves half."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras import policy
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, literal, parent
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.values.calls import method_calls
from ampfix.analysis.values.origins import api, constants

_TRAINERS = ("fit", "fit_generator", "train_on_batch", "apply_gradients", "minimize", "compile")


def half_settings(module: Module) -> Iterator[ast.Call]:
    """The calls that make weights half: a policy, `floatx`, or a weighted layer's `dtype`."""
    for call in (*policy.policy_calls(module), *policy.floatx_calls(module)):
        if not set(policy.policy_names(call)).isdisjoint(policy.PURE_HALF):
            yield call
    for keyword in module.all(ast.keyword):
        layer = parent(keyword)
        if keyword.arg != "dtype" or not isinstance(layer, ast.Call):
            continue
        kind = api(layer)
        if kind.startswith("keras.layers.") and table.WEIGHTED_LAYER.fullmatch(kind[13:]):
            names = named_dtypes(keyword.value)
            is_frozen = literal(argument(layer, None, "trainable")) is False
            if names and set(names) <= set(policy.PURE_HALF) and not is_frozen:
                yield layer


def training_call(module: Module) -> ast.Call | None:
    """A call that trains, or prepares to train, in a program that the file belongs to."""
    project = module.project
    users = {p for p in closure([module.path], project.imports.importers) if not project.is_test(p)}
    together = closure(users, project.imports.imported)
    for name in _TRAINERS:
        paths = sorted(together.intersection(project.mentioning(name)), key=module.path.__ne__)
        for call in (c for other in project.modules(paths) for c in method_calls(other, name)):
            if not api(call) and (name != "compile" or _names_optimizer(call)):
                return call
    return None


def _names_optimizer(compile_call: ast.Call) -> bool:
    return any(option is not None for option in constants(argument(compile_call, 0, "optimizer")))
