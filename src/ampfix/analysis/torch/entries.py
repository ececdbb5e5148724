"""The places where NumPy data enters torch, each with the verdict on it."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ampfix.analysis.calls import callers, library_calls
from ampfix.analysis.dtypes import dtype_of
from ampfix.analysis.facts import Facts, all_are, first_of, merged
from ampfix.analysis.flow import Flow, Use
from ampfix.analysis.memo import shallow
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import (
    argument,
    function_of,
    inner_scope,
    method_call_on,
    module_of,
    passed_to,
)
from ampfix.analysis.origins import api, constant
from ampfix.analysis.project import Project
from ampfix.analysis.reaching import definitions
from ampfix.analysis.tables.torch import CONVERSIONS
from ampfix.analysis.torch import datasets
from ampfix.analysis.torch.datasets import ItemField
from ampfix.analysis.torch.float64 import explicit_float64
from ampfix.analysis.torch.narrowing import Verdict, judge, shares_writes, with_observed
from ampfix.analysis.torch.operations import Operation, cast_to
from ampfix.analysis.torch.roles import COPIED, Need, Roles
from ampfix.analysis.values import Frame, enter

_SETTLED = (
    r"[\[(]*-?\d[\d.]*[\])]*[,)](?<!\d,)|len\(|torch\.finfo"
    r"|[^()\n]*\bdtype=(?!None)|[^()\n]*\)\.(float|long)\(\)"
)
"""What follows `tensor(` when it is given a number or a dtype, or is cast at once."""


def _is_cast_at_once(call: ast.Call) -> bool:
    """Settles most conversions in working code without following them anywhere."""
    node = call
    while called := method_call_on(node):
        if cast_to(Operation(called[0], called[1], node), None) is not None:
            return True
        node = called[1]
    return False


def conversions(module: Module) -> Iterator[tuple[ast.Call, bool, Verdict]]:
    """Each call to cast, and whether that is done with a `dtype` argument.

    The call is a conversion or, if a helper converts for several purposes, a call of the helper.
    """
    for call, name in library_calls(module, *CONVERSIONS):
        data, dtype = argument(call, 0, "data", "obj"), argument(call, 1, "dtype")
        if data is None or (dtype and constant(dtype) is not None) or _is_cast_at_once(call):
            continue
        if any(keyword.arg is None for keyword in call.keywords):
            continue
        verdict = _judge_conversion(call, name, data, None)
        by_caller = {
            frame: _judge_conversion(call, name, data, frame) for frame in _helper_runs(call, data)
        }
        harmless = all(
            (found and found.level == "safe") or all_are(dtype_of(data, frame), "float32")
            for frame, found in by_caller.items()
        )
        wanted = {f.call: v for f, v in by_caller.items() if f.call and v and v.level == "safe"}
        if wanted and not harmless:
            yield from ((site, False, found) for site, found in wanted.items())
        elif verdict:
            yield call, name != "torch.from_numpy", verdict


def _helper_runs(call: ast.Call, data: ast.expr) -> Sequence[Frame]:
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
    inside = Roles([Use(call, (), enter(function))], within=enter(function))
    frames = callers(function) if is_tensor and not inside.found else ()
    return frames if len(frames) > 1 else ()


def _judge_conversion(
    call: ast.Call, name: str, data: ast.expr, frame: Frame | None
) -> Verdict | None:
    project = module_of(call).project
    place = project.place(call)
    seen = project.settings.observed.conversions.get((place.path, place.line, place.column))
    takes_dtype = name != "torch.from_numpy"
    nearby = shallow(data, dtype_of, frame)
    if (
        not seen
        and nearby
        and all(f.dtype == "float32" or f.kind in ("python", "torch") for f in nearby)
        and takes_dtype
    ):
        return None
    shares = name != "torch.tensor"
    roles = Roles([Use(call, (), frame, "" if shares else COPIED)])
    if not roles.may_need_cast:
        return None
    given = dtype_of(data, frame)
    facts = with_observed(_entering(given, takes_dtype), seen, call)
    if (
        takes_dtype
        and any(fact.kind == "torch" for fact in given)
        and not first_of(facts, "float64")
    ):
        return None
    is_array = not takes_dtype or any(fact.kind in ("numpy", "pandas") for fact in facts)
    if not facts or not (is_array or roles.first(Need.FLOAT32, direct=True)):
        return None
    verdict = judge(call, facts, roles)
    if verdict and shares and shares_writes(call, data, roles):
        advice = "It shares writes with its array, which a copy would lose: make the array float32."
        told = replace(verdict, level=None, message=f"{verdict.message} {advice}")
        return told if verdict.level == "safe" and not verdict.narrows else None
    return verdict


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
        verdict = judge(field.node, facts, roles, guess=guess)
        if verdict and not first_of(facts, "float64"):
            if datasets.is_transformed_image(field):
                continue
            if verdict.level == "safe" and not datasets.may_be_array(field, known):
                message = f"{verdict.message} It may already be a float32 tensor."
                verdict = replace(verdict, level="unsafe", message=message)
        if verdict:
            yield field, verdict


def stray_float64(module: Module) -> Iterator[tuple[ast.Call, ast.expr | None, Verdict]]:
    """Each explicit float64 whose values reach a float32 layer."""
    for call, spelled in explicit_float64(module):
        facts = shallow(call, dtype_of)
        is_tensor = all(fact.kind == "torch" for fact in facts)
        starts = [call] if is_tensor else _only_converted(call)
        if not starts or not all_are(facts, "float64"):
            continue
        roles = Roles([Use(start, mark=COPIED) for start in starts], own_float64=True)
        verdict = judge(call, facts, roles) if roles.first(Need.FLOAT32) else None
        # What stands against narrowing an array is told at its conversion, by `from-numpy`.
        if verdict and (is_tensor or verdict.level == "safe"):
            yield call, spelled, verdict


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


def conversion_files(project: Project) -> list[str]:
    """The files with a conversion that its own line does not plainly settle."""
    found: set[str] = set()
    for name in CONVERSIONS:
        for word in project.spellings(name.removeprefix("torch.")):
            # Called or assigned; and not as part of a longer name, or NumPy's own.
            called = rf"(?:(?<=\.{word}) +)?\((?!{_SETTLED})"
            use = rf"{word}(?<!\w{word})(?<!np\.{word})(?:{called}|(?<=\.{word}) *(?:#.*)?\n)"
            paths = project.mentioning(word)
            if name == "torch.asarray" or word == "tensor":
                paths = [p for p in paths if re.search(rb"torch|import \*", project.code(p))]
            found.update(project.matching(re.compile(use.encode()), paths))
    return sorted(found)
