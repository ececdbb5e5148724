"""The places where NumPy data enters torch, each with the verdict on it."""

import ast
from collections.abc import Iterator

from ampfix.analysis.calls import library_calls
from ampfix.analysis.dtypes import dtype_of
from ampfix.analysis.facts import Facts, all_are, merged
from ampfix.analysis.flow import Use
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import argument, method_call_on
from ampfix.analysis.origins import constant
from ampfix.analysis.tables.torch import CONVERSIONS
from ampfix.analysis.torch import datasets
from ampfix.analysis.torch.datasets import ItemField
from ampfix.analysis.torch.float64 import explicit_float64
from ampfix.analysis.torch.narrowing import Verdict, judge, shares_writes, with_observed
from ampfix.analysis.torch.operations import Operation, cast_to
from ampfix.analysis.torch.roles import COPIED, Need, Roles


def _is_cast_at_once(call: ast.Call) -> bool:
    """Settles most conversions in working code without following them anywhere."""
    node = call
    while called := method_call_on(node):
        if cast_to(Operation(called[0], called[1], node), None) is not None:
            return True
        node = called[1]
    return False


def conversions(module: Module) -> Iterator[tuple[ast.Call, bool, Verdict]]:
    """Each conversion that needs attention, and whether it is one that takes a `dtype`."""
    project = module.project
    for call, name in library_calls(module, *CONVERSIONS):
        takes_dtype = name != "torch.from_numpy"
        data, dtype = argument(call, 0, "data", "obj"), argument(call, 1, "dtype")
        if data is None or (dtype and constant(dtype) is not None) or _is_cast_at_once(call):
            continue
        if any(keyword.arg is None for keyword in call.keywords):
            continue
        place = project.place(call)
        seen = project.settings.observed.conversions.get((place.path, place.line, place.column))
        facts = with_observed(_entering(dtype_of(data), takes_dtype), seen, call)
        if not facts or all_are(facts, "float32"):
            continue
        shares = name != "torch.tensor"
        roles = Roles([Use(call, mark="" if shares else COPIED)])
        is_array = not takes_dtype or any(fact.kind in ("numpy", "pandas") for fact in facts)
        if not is_array and not roles.first(Need.FLOAT32, direct=True):
            continue
        verdict = judge(call, facts, roles)
        if verdict and not (shares and shares_writes(call, data, roles)):
            yield call, takes_dtype, verdict


def _entering(facts: Facts, takes_dtype: bool) -> Facts:
    """Python numbers become float32 by themselves, and a tensor has already entered."""
    if not takes_dtype:
        return merged(f for f in facts if f.kind != "python" and f.kind != "torch") or facts
    return merged(fact for fact in facts if fact.kind not in ("python", "torch"))


def dataset_fields(module: Module) -> Iterator[tuple[ItemField, Verdict]]:
    """Each field of a Dataset's items that the default collate would leave in float64."""
    project = module.project
    for field in datasets.item_fields(module):
        place = project.place(field.method)
        seen = project.settings.observed.fields.get((place.path, place.line, field.key))
        known = dtype_of(field.node)
        if all(fact.kind == "torch" and fact.dtype != "float64" for fact in known):
            continue
        facts = with_observed(known, seen, field.node)
        if all_are(facts, "float32"):
            continue
        roles = Roles([Use(field.node, mark=COPIED)])
        if roles.flow.custom_collates:
            continue
        is_array = any(fact.kind in ("numpy", "pandas") for fact in facts)
        may_be_item = field.is_whole and not is_array
        if may_be_item and not seen and datasets.is_taken_apart(field):
            continue
        guess = field.is_first and not may_be_item and datasets.may_be_array(field, known)
        if verdict := judge(field.node, facts, roles, guess=guess):
            yield field, verdict


def stray_float64(module: Module) -> Iterator[tuple[ast.Call, ast.expr | None, Verdict]]:
    """Each explicit float64 whose values reach a float32 layer."""
    for call, spelled in explicit_float64(module):
        facts = tuple(fact for fact in dtype_of(call) if fact.kind == "torch")
        if not all_are(facts, "float64"):
            continue
        roles = Roles([Use(call, mark=COPIED)], own_float64=True)
        if roles.first(Need.FLOAT32) and (verdict := judge(call, facts, roles)):
            yield call, spelled, verdict
