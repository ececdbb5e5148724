"""Loops that have an autocast or a scaler already, and what their user has to do."""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.torch import regions, steps
from ampfix.analysis.frameworks.torch.steps import Training
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    enclosing,
    function_of,
    last_name,
    literal,
    text,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.values.abstract import AllocationSite
from ampfix.analysis.values.call_graph import reachable_calls
from ampfix.analysis.values.calls import callers, targets
from ampfix.analysis.values.origins import api, constant, origin
from ampfix.codemods.enable_amp import forwards, switches
from ampfix.codemods.enable_amp.outcomes import (
    Outcome,
    already_on,
    needs_flag,
    refused,
    switched_on,
)
from ampfix.codemods.enable_amp.own_switches import turned_on
from ampfix.rule import Fix
from ampfix.sources.source import Edit


def _autocasts(node: ast.AST) -> Iterator[ast.Call]:
    """The calls that make the context managers and decorators of a statement, if autocast."""
    items = [item.context_expr for item in getattr(node, "items", ())]
    for given in (*items, *getattr(node, "decorator_list", ())):
        made = [
            v.node for v in origin(given) if isinstance(v, AllocationSite) and "autocast" in v.api
        ]
        for call in made or [given]:
            named = made or "autocast" in last_name(getattr(call, "func", None))
            if named and isinstance(call, ast.Call) and literal(_switch_of(call)) is not False:
                yield call


def _switch_of(autocast: ast.Call) -> ast.expr | None:
    return regions.switch_of(autocast, api(autocast))


def _dtypes_of(autocast: ast.Call) -> set[str]:
    """The half types that an autocast may use; `""` for one that is unknown."""
    if given := argument(autocast, 1, "dtype"):
        return set(named_dtypes(given)) or {""}
    on_cuda = ".cuda." in api(autocast) or constant(argument(autocast, 0, "device_type")) == "cuda"
    return {"float16" if on_cuda else ""}


def own_amp(training: Training, forward: forwards.Forward) -> ast.Call | None:
    """The autocast, or else the scaling, that the loop already has."""
    around: list[ast.AST] = []
    for backward in training.backwards:
        function = function_of(backward)
        sites = [frame.call for frame in callers(function) if frame.call] if function else []
        around += (up for node in (backward, *sites) for up in enclosing(node))
        around += [function] if function else []
    code = (*forward.feeding, *forward.code)
    around += (up for node in code for up in enclosing(node))
    entered = (f.function for node in code for c in reachable_calls(node) for f in targets(c))
    around += (inner for node in (*code, *dict.fromkeys(entered)) for inner in walk_running(node))
    blocks = (node for node in around if isinstance(node, ast.With | Def))
    losses = (loss for call in training.backwards if (loss := steps.loss_of(call)))
    made = (v.node for loss in losses for v in origin(loss) if isinstance(v, AllocationSite))
    scalings = (
        node
        for node in made
        if isinstance(node, ast.Call) and last_name(node.func) in ("scale", "scale_loss")
    )
    return next((call for block in blocks for call in _autocasts(block)), next(scalings, None))


def _in_precision(autocast: ast.Call, precision: str) -> list[Edit]:
    """With no dtype, autocast takes float16 on CUDA and bfloat16 on a CPU."""
    dtypes, given = _dtypes_of(autocast), argument(autocast, 1, "dtype")
    if not api(autocast).startswith("torch.") or precision in dtypes or (given and "" in dtypes):
        return []
    dtype = edits.spell(autocast, f"torch.{precision}")
    if given:
        return [*dtype.edits, *edits.replace(given, dtype.text)]
    return [*dtype.edits, *edits.set_keyword(autocast, "dtype", dtype.text)]


def outcome_with(at: ast.Call, own: ast.Call, precision: str) -> Outcome:
    is_scaling = last_name(own.func).startswith("scale")
    tests = (test.test for test, is_taken in branches_to(own) if is_taken)
    guards = [test for test in tests if switches.ABOUT_PRECISION.search(text(test))]
    for switch in (None if is_scaling else _switch_of(own), *guards):
        if switch and (instruction := switches.instruction_for(switch)):
            if not is_scaling and (changes := turned_on(switch)):
                fix = Fix.of(changes, _in_precision(own, precision), changes_float32=True)
                return switched_on(at, switch, fix)
            other = _dtypes_of(own).isdisjoint({precision, ""})
            change = f", and give its autocast `dtype=torch.{precision}`" * other
            return needs_flag(at, instruction + change, own)
    if is_scaling:
        return refused(at, f"it scales its own loss ({cite(own)}); put autocast round its forward")
    if _dtypes_of(own).isdisjoint({precision, ""}):
        return refused(
            at, f"its autocast ({cite(own)}) has another type; make it torch.{precision}"
        )
    return already_on(at)
