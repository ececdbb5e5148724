"""The fields of a Dataset's items that would reach the model as float64."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ampfix.analysis.frameworks.torch.consumers import UNBATCHED
from ampfix.analysis.frameworks.torch.narrowing import CastDecision, judge, with_observed
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import function_of, module_of
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import Facts, all_are, first_of
from ampfix.analysis.values.flow import Use
from ampfix.codemods.torch.dataset_float import datasets
from ampfix.codemods.torch.dataset_float.datasets import ItemField


def dataset_fields(module: Module) -> Iterator[tuple[ItemField, bool, CastDecision]]:
    """Each field that the default collate would leave in float64, and whether it has to stay a
    NumPy array."""
    fixed_inside: set[tuple[ast.AST | None, ast.AST | None]] = set()
    for field in datasets.item_fields(module):
        known = dtype_of(field.node)
        sources = [fact.witness for fact in known if fact.dtype == "float64"]
        if sources and all((field.method, source) in fixed_inside for source in sources):
            continue
        decision, users = _judge_field(field, known)
        if decision and users:
            wrappers = {function_of(user) for user in users} - {field.method}
            fixed_inside.update((method, source) for method in wrappers for source in sources)
            yield from _kept_as_array(field, known, users, decision)
        elif decision:
            yield field, False, decision


def _judge_field(field: ItemField, known: Facts) -> tuple[CastDecision | None, list[ast.AST]]:
    """The decision, and the code that handles the field before it is batched."""
    project = module_of(field.node).project
    place = project.place(field.method)
    seen = project.settings.observed.fields.get((place.path, place.line, field.key))
    # A batch of numbers is a tensor with an axis, which promotes like any other.
    facts = tuple(replace(f, scalar=False) for f in with_observed(known, seen, field.node))
    has_entered = all(fact.kind == "torch" and fact.dtype != "float64" for fact in known)
    if has_entered or all_are(facts, "float32"):
        return None, []
    roles = Roles([Use(field.node, mark=UNBATCHED)])
    may_be_item = field.is_whole and not any(fact.kind in ("numpy", "pandas") for fact in facts)
    if roles.flow.custom_collates or (may_be_item and datasets.is_taken_apart(field)):
        return None, []
    is_array = datasets.may_be_array(field, known)
    decision = judge(field.node, facts, roles, guess=is_array and not may_be_item)
    if decision and not first_of(facts, "float64"):
        if datasets.is_transformed_image(field):
            return None, []
        if decision.level == "safe" and not is_array:
            decision = decision.downgraded("unsafe", "It may already be a float32 tensor.")
    return decision, roles.unbatched_uses


def _kept_as_array(
    field: ItemField, facts: Facts, users: list[ast.AST], decision: CastDecision
) -> Iterator[tuple[ItemField, bool, CastDecision]]:
    """Code that takes an item straight from the Dataset would not know what to do with a tensor."""
    is_array = all(fact.kind == "numpy" and not fact.listed for fact in facts)
    if is_array and all(function_of(user) is not field.method for user in users):
        yield field, True, decision
    elif decision.level != "unsafe" and first_of(facts, "float64"):
        advice = f"The item is worked on at {cite(users[0])}: cast the field after that."
        yield field, False, decision.downgraded(None, advice)
