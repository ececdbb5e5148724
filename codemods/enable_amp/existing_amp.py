"""The outcome for a loop that already uses autocast or a scaler."""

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
from ampfix.analysis.values.consumers import creators
from ampfix.analysis.values.origins import api, constant, origin
from ampfix.codemods.enable_amp import forward_passes
from ampfix.codemods.enable_amp.existing_switches import ABOUT_PRECISION, instruction_for, turn_on
from ampfix.codemods.enable_amp.outcomes import (
    Outcome,
    already_on,
    needs_flag,
    refused,
    switched_on,
)
from ampfix.rule import Fix
from ampfix.sources.source import Edit


def _autocasts(node: ast.AST) -> Iterator[ast.Call]:
    """The autocast calls among a statement's context managers and decorators."""
    items = [item.context_expr for item in getattr(node, "items", ())]
    for given in (*items, *getattr(node, "decorator_list", ())):
        calls = [
            v.node for v in origin(given) if isinstance(v, AllocationSite) and "autocast" in v.api
        ]
        for call in calls or [given]:
            named = calls or "autocast" in last_name(getattr(call, "func", None))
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


def existing_amp_call(training: Training, forward: forward_passes.Forward) -> ast.Call | None:
    """The autocast call, or else the loss scaling call, that the loop already has."""
    around: list[ast.AST] = []
    for backward in training.backwards:
        function = function_of(backward)
        call_sites = [frame.call for frame in callers(function) if frame.call] if function else []
        around += (up for node in (backward, *call_sites) for up in enclosing(node))
        around += [function] if function else []
    code = (*forward.feeding, *forward.code)
    around += (up for node in code for up in enclosing(node))
    entered = (f.function for node in code for c in reachable_calls(node) for f in targets(c))
    around += (inner for node in (*code, *dict.fromkeys(entered)) for inner in walk_running(node))
    blocks = (node for node in around if isinstance(node, ast.With | Def))
    losses = (loss for call in training.backwards if (loss := steps.loss_of(call)))
    sources = (node for loss in losses for node in creators(loss) if isinstance(node, ast.Call))
    scalings = (call for call in sources if last_name(call.func) in ("scale", "scale_loss"))
    return next((call for block in blocks for call in _autocasts(block)), next(scalings, None))


def _in_precision(autocast: ast.Call, precision: str) -> list[Edit]:
    """Set an autocast's dtype. By default it is float16 on CUDA and bfloat16 on a CPU."""
    dtypes, given = _dtypes_of(autocast), argument(autocast, 1, "dtype")
    if not api(autocast).startswith("torch.") or precision in dtypes or (given and "" in dtypes):
        return []
    dtype = edits.spell(autocast, f"torch.{precision}")
    if given:
        return [*dtype.edits, *edits.replace(given, dtype.text)]
    return [*dtype.edits, *edits.set_keyword(autocast, "dtype", dtype.text)]


def outcome_with(at: ast.Call, amp: ast.Call, precision: str) -> Outcome:
    is_scaling = last_name(amp.func).startswith("scale")
    tests = (test.test for test, is_taken in branches_to(amp) if is_taken)
    guards = [test for test in tests if ABOUT_PRECISION.search(text(test))]
    for switch in (None if is_scaling else _switch_of(amp), *guards):
        if switch and (instruction := instruction_for(switch)):
            if not is_scaling and (changes := turn_on(switch)):
                fix = Fix.of(changes, _in_precision(amp, precision), changes_float32=True)
                return switched_on(at, switch, fix)
            other = _dtypes_of(amp).isdisjoint({precision, ""})
            change = f", and give its autocast `dtype=torch.{precision}`" * other
            return needs_flag(at, instruction + change, amp)
    if is_scaling:
        return refused(at, f"it scales its own loss ({cite(amp)}); put autocast round its forward")
    if _dtypes_of(amp).isdisjoint({precision, ""}):
        return refused(
            at, f"its autocast ({cite(amp)}) has another type; make it torch.{precision}"
        )
    return already_on(at)
