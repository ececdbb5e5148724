"""Explicit float64 that reaches a float32 layer."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ampfix.analysis.frameworks.torch.digits import meetings
from ampfix.analysis.frameworks.torch.float64 import WORDS, explicit_float64
from ampfix.analysis.frameworks.torch.narrowing import Verdict, judge
from ampfix.analysis.frameworks.torch.needs import COPIED, Need
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.library.torch import CONVERSIONS
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import passed_to
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import all_are
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.origins import api


def stray_float64(module: Module) -> Iterator[tuple[ast.Call, ast.expr | None, Verdict]]:
    """Each explicit float64 whose values reach a float32 layer."""
    for call, spelled in explicit_float64(module):
        facts = dtype_of(call)
        is_tensor = all(fact.kind == "torch" for fact in facts)
        starts = [call] if is_tensor else _only_converted(call)
        if not starts or not all_are(facts, "float64"):
            continue
        roles = Roles([Use(start, mark=COPIED) for start in starts], own_float64=True)
        verdict = judge(call, facts, roles) if roles.first(Need.FLOAT32) else None
        if verdict and isinstance(spelled, ast.Name) and not _is_imported_dtype(spelled):
            verdict = _leaving_variable(verdict, roles, spelled) if is_tensor else None
        # What stands against narrowing an array is told at its conversion, by `from-numpy`.
        if verdict and (is_tensor or verdict.level == "safe"):
            yield call, spelled, verdict


def _is_imported_dtype(name: ast.Name) -> bool:
    return name.id in WORDS and all(isinstance(made, ast.alias) for made in definitions(name))


def _leaving_variable(verdict: Verdict, roles: Roles, name: ast.Name) -> Verdict:
    """A default or a global may serve other code too, so the cast goes where the layer is."""
    if verdict.late or not verdict.level:
        return verdict
    places = tuple(meetings(roles, spreads=True))
    if not places or verdict.dtype:
        return verdict.lowered(None, f"Change `{name.id}`, or cast the tensor there.")
    return replace(verdict, late=places)


def _only_converted(array: ast.Call) -> list[ast.Call]:
    """The conversions of an array, if nothing else is done with it."""
    found = []
    walk = Flow([array])
    for use in walk:
        passed = passed_to(use.node)
        if not passed or api(passed[0]) not in CONVERSIONS or passed[0].keywords:
            return []
        found.append(passed[0])
    return [] if walk.escapes else found
