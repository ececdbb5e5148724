"""The calls that turn NumPy data into tensors, each with the decision on its cast."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ampfix.analysis.frameworks.dtype_options import may_hide_dtype
from ampfix.analysis.frameworks.torch.consumers import COPIED, Usage
from ampfix.analysis.frameworks.torch.narrowing import CastDecision, judge, with_observed
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.library.torch import CONVERSIONS
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    call_of,
    function_of,
    inner_scope,
    last_name,
    method_call_on,
    module_of,
    passed_to,
)
from ampfix.analysis.tensors.dtypes import cast_to, dtype_of
from ampfix.analysis.tensors.facts import Facts, all_are, first_of, merged
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import library_name
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import Frame, Wildcard
from ampfix.analysis.values.calls import callers, library_calls, spread
from ampfix.analysis.values.flow import Use, uses
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import api, constant, is_none, origin
from ampfix.analysis.values.references import library_references
from ampfix.codemods.torch.from_numpy.sharing import shares_writes


def _is_cast_at_once(call: ast.Call) -> bool:
    """A cheap test, which rules out most conversions in working code."""
    node = call
    while called := method_call_on(node):
        if cast_to(Operation(called[0], called[1], node), None) is not None:
            return True
        node = called[1]
    return False


def _may_get_dtype_option(call: ast.Call) -> bool:
    if all(keyword.arg for keyword in call.keywords):
        return False
    shown = (containers.item(v, "dtype") for v in spread(call, None) if containers.is_mapping(v))
    return may_hide_dtype(call) or any(shown)


def conversions(module: Module) -> Iterator[tuple[ast.Call, bool, CastDecision]]:
    """Each call to cast, and whether that is done with a `dtype` argument.

    The call is a conversion or, if a helper converts for several purposes, a call of the helper.
    """
    for call, name in library_calls(module, *CONVERSIONS):
        data, dtype = argument(call, 0, "data", "obj"), argument(call, 1, "dtype")
        if data is None or (dtype and constant(dtype) is not None) or _is_cast_at_once(call):
            continue
        if _may_get_dtype_option(call):
            continue
        decision = _judge_conversion(call, name, data, None)
        by_caller = {
            frame: _judge_conversion(call, name, data, frame) for frame in _helper_calls(call, data)
        }
        harmless = all(
            (found and found.level == "safe") or all_are(dtype_of(data, frame), "float32")
            for frame, found in by_caller.items()
        )
        wanted = {f.call: v for f, v in by_caller.items() if f.call and v and v.level == "safe"}
        if wanted and not harmless:
            yield from ((site, False, found) for site, found in wanted.items())
        elif decision:
            yield call, name != "torch.from_numpy", decision


def passed_conversions(module: Module) -> Iterator[tuple[ast.Call, CastDecision]]:
    """Each call to cast whose function is a conversion that a default or an argument names."""
    direct = {call for call, _ in library_calls(module, *CONVERSIONS)}
    for node, name in library_references(module, *CONVERSIONS):
        found = (call_of(use.node) for use in (() if call_of(node) else uses(node)) if not use.path)
        for call in dict.fromkeys(filter(None, found)):
            if call in direct or call.keywords or len(call.args) != 1 or _is_cast_at_once(call):
                continue
            if decision := _judge_conversion(call, name, call.args[0], None):
                callees = {library_name(v) for v in origin(call.func) if not is_none(v)}
                if decision.level == "safe" and not callees <= {*CONVERSIONS}:
                    decision = decision.downgraded("unsafe", "Another function may be called here.")
                yield call, decision


def _helper_calls(call: ast.Call, data: ast.expr) -> Sequence[Frame]:
    """The calls of a function whose whole job is to convert an argument and return it."""
    function = function_of(call)
    if function is None or not isinstance(data, ast.Name):
        return ()
    if not any(isinstance(binding, ast.arg) for binding in definitions(data)):
        return ()
    returned = [
        f for node in inner_scope(function).returns for f in dtype_of(node, enter(function))
    ]
    is_tensor = bool(returned) and all(
        fact.kind == "torch" and not fact.listed for fact in returned
    )
    # A cast of a tensor that takes gradients is no leaf, and an optimizer refuses it.
    named = (getattr(node, "arg", "") or last_name(node) for node in ast.walk(function))
    if any(name.startswith("requires_grad") for name in named):
        return ()
    inside = Roles([Use(call, (), enter(function))], within=enter(function))
    frames = callers(function) if is_tensor and not inside.found else ()
    return frames if len(frames) > 1 else ()


def _judge_conversion(
    call: ast.Call, name: str, data: ast.expr, frame: Frame | None
) -> CastDecision | None:
    project = module_of(call).project
    place = project.place(call)
    seen = project.settings.observed.conversions.get((place.path, place.line, place.column))
    takes_anything, shares = name != "torch.from_numpy", name != "torch.tensor"
    given = dtype_of(data, frame)
    if given and not seen and not _entering(given, takes_anything):
        return None
    roles = Roles([Use(call, (), frame, "" if shares else COPIED)])
    if not roles.may_need_cast:
        return None
    facts = with_observed(_entering(given, takes_anything), seen, call)
    if takes_anything and not first_of(facts, "float64"):
        is_array = any(fact.kind in ("numpy", "pandas") for fact in facts)
        may_be_tensor = any(fact.kind == "torch" for fact in given)
        if may_be_tensor or not (is_array or (facts and roles.first(Usage.FLOAT32, direct=True))):
            return None
    decision = judge(call, facts, roles)
    if decision and decision.level and all(fact.listed and not fact.kind for fact in facts):
        return decision.downgraded("unsafe", "A list of Python numbers would need no cast.")
    if decision and shares and not decision.sites and shares_writes(call, data, roles):
        advice = "It shares writes with its array, which a copy would lose: make the array float32."
        may_crash = decision.is_certain_crash or (
            first_of(facts, "float64") and not decision.narrows
        )
        return decision.downgraded(None, advice) if may_crash else None
    return decision


def _entering(facts: Facts, takes_dtype: bool) -> Facts:
    """The facts of data that is new to torch. Python floats become float32 by themselves."""
    if not takes_dtype:
        return merged(f for f in facts if f.kind != "python" and f.kind != "torch") or facts
    return merged(fact for fact in facts if fact.kind not in ("python", "torch"))


def mapped_conversions(module: Module) -> Iterator[tuple[ast.Call, CastDecision]]:
    """Each `map(torch.from_numpy, arrays)` that gives a layer float64. It has no call to cast."""
    for node, _ in library_references(module, *CONVERSIONS):
        call, slot = passed_to(node) or (None, 0)
        if call and slot == 0 and api(call) == "builtins.map" and len(call.args) == 2:
            facts = tuple(replace(fact, listed=False) for fact in dtype_of(call.args[1]))
            roles = Roles([Use(call, (Wildcard.ANY,))])
            roles.found = [
                consumer for consumer in roles.found if consumer.usage is not Usage.INTEGER
            ]
            decision = judge(call, facts, roles)
            if decision and decision.is_certain_crash and first_of(facts, "float64"):
                advice = "Convert the arrays one by one, with `.float()` on those that hold floats."
                yield call, decision.downgraded(None, advice)
