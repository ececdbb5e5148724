"""Explicit float64 that reaches a float32 layer."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ampfix.analysis.frameworks.torch.consumers import COPIED, Usage
from ampfix.analysis.frameworks.torch.float64 import WORDS, explicit_float64
from ampfix.analysis.frameworks.torch.narrowing import CastDecision, judge
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.frameworks.torch.sensitivity import cast_sites
from ampfix.analysis.library.torch import CONVERSIONS
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import passed_to
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import all_are
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.origins import api


def stray_float64(module: Module) -> Iterator[tuple[ast.Call, ast.expr | None, CastDecision]]:
    """Each explicit float64 whose values reach a float32 layer."""
    for call, spelled in explicit_float64(module):
        facts = dtype_of(call)
        is_tensor = all(fact.kind == "torch" for fact in facts)
        starts = [call] if is_tensor else _only_converted(call)
        if not starts or not all_are(facts, "float64"):
            continue
        roles = Roles([Use(start, mark=COPIED) for start in starts], own_float64=True)
        decision = judge(call, facts, roles) if roles.first(Usage.FLOAT32) else None
        if decision and isinstance(spelled, ast.Name) and not _is_imported_dtype(spelled):
            decision = _leaving_variable(decision, roles, spelled) if is_tensor else None
        # What stands against narrowing an array is reported at its conversion, by `from-numpy`.
        if decision and (is_tensor or decision.level == "safe"):
            yield call, spelled, decision


def _is_imported_dtype(name: ast.Name) -> bool:
    return name.id in WORDS and all(isinstance(binding, ast.alias) for binding in definitions(name))


def _leaving_variable(decision: CastDecision, roles: Roles, name: ast.Name) -> CastDecision:
    """A default or a global may serve other code too, so the cast goes where the layer is."""
    if decision.sites or not decision.level:
        return decision
    sites = tuple(cast_sites(roles, promotions=True))
    if not sites or decision.dtype:
        return decision.downgraded(None, f"Change `{name.id}`, or cast the tensor there.")
    return replace(decision, sites=sites)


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
