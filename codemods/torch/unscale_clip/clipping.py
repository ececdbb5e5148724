"""Gradients that are clipped while a GradScaler still has them scaled."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.syntax.control_flow import has_jump, precedes
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Loop,
    argument,
    block_of,
    contains,
    enclosing,
    function_of,
    last_name,
    module_of,
    parent,
    statement_of,
    text,
)
from ampfix.analysis.values.abstract import AllocationSite, Instance, Value
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import callers, method_calls, receiver
from ampfix.analysis.values.classes import library_bases
from ampfix.analysis.values.consumers import creators
from ampfix.analysis.values.origins import constant, is_none, origin

_IN_PLACE = ("clamp_", "clip_")


@dataclass(frozen=True, slots=True)
class ScaledClip:
    clip: ast.Call
    step: ast.Call
    """The `scaler.step(optimizer)` that applies the clipped gradients."""
    before: ast.stmt | None
    """Where unscaling would run once for each step; None if there is no such place."""
    late: ast.Call | None = None
    """An `unscale_` that comes after the clip."""


def _is_scaler(owner: ast.expr) -> bool:
    values = [value for value in origin(owner) if not is_none(value)]
    sites = (value for value in values if isinstance(value, AllocationSite))
    if scalers := [site.node for site in sites if site.api.endswith("GradScaler")]:
        switches = (argument(n, None, "enabled") for n in scalers if isinstance(n, ast.Call))
        return any(constant(switch) is not False for switch in switches)
    if values and all(isinstance(value, Instance) for value in values):
        bases = (b for v in values if isinstance(v, Instance) for b in library_bases(v.cls))
        return any(base.endswith("GradScaler") for base in bases)
    same = (c for c in method_calls(module_of(owner), "scale", "update") if not c.keywords)
    used = {last_name(c.func) for c in same if text(receiver(c) or c) == text(owner)}
    return len(used) == 2 or ("update" in used and "scaler" in text(owner).lower())


def _is_clip(call: ast.Call) -> bool:
    if last_name(call.func) in _IN_PLACE:
        return "grad" in text(call.func).split(".")
    return steps.is_clip(call)


def _allows_for_scale(clip: ast.Call) -> bool:
    """Whether the limit is itself multiplied by the scale."""
    names = (node for node in ast.walk(clip) if isinstance(node, ast.Name))
    sources = (node for name in names for node in creators(name))
    return any("get_scale" in text(node) for node in (clip, *sources))


def _since_backward(start: ast.stmt, inner: tuple[ast.AST, ...] = ()) -> list[ast.stmt]:
    """The statements that run between the backward pass and `start`, also in a caller, in order."""
    found, is_complete = steps.since_backward(start)
    function = function_of(start)
    if is_complete or function is None or function in inner:
        return found
    sites = [statement_of(frame.call) for frame in callers(function) if frame.call]
    return [s for site in sites[:1] for s in _since_backward(site, (*inner, function))] + found


def _networks(node: ast.AST | None) -> set[Value]:
    """The objects whose `.parameters()` an expression holds."""
    calls = own_calls(node) if node else ()
    owners = (receiver(call) for call in calls if last_name(call.func) == "parameters")
    return {value for owner in owners for value in origin(owner)}


def _belongs_to(clip: ast.Call, optimizer: ast.expr) -> bool | None:
    held = {network for node in creators(optimizer) for network in _networks(node)}
    clipped = _networks(argument(clip, 0, "parameters"))
    return bool(held & clipped) if held and clipped else None


def _unscale_position(
    clip: ast.Call, holder: ast.stmt, step: ast.stmt, is_only: bool
) -> ast.stmt | None:
    """Where `unscale_` would run once for each step. `holder` is the statement that clips."""
    guards = (step, *enclosing(step))
    anchor = next((above for above in guards if above in block_of(holder)), None)
    if anchor is None:
        return None
    if any(isinstance(up, ast.If | Loop) for up in guards[1 : guards.index(anchor) + 1]):
        return None
    block = block_of(holder)
    if has_jump(block[block.index(holder) : block.index(anchor)]):
        return None
    if steps.takes_backward(holder):
        return None
    looped = any(isinstance(up, Loop) and contains(holder, up) for up in enclosing(clip))
    return statement_of(clip) if is_only and contains(holder, clip) and not looped else holder


def _scaled_clip(
    step: ast.Call, optimizer: ast.expr, other_optimizers: set[str]
) -> ScaledClip | None:
    statement = statement_of(step)
    events = [(s, call) for s in _since_backward(statement) for call in reachable_calls(s)]

    def unscales(call: ast.Call) -> bool:
        given = argument(call, 0, "optimizer")
        is_other = given is not None and text(given) in other_optimizers
        return last_name(call.func) == "unscale_" and not is_other

    def is_own(clip: ast.Call) -> bool:
        if not other_optimizers:
            return True
        belongs = _belongs_to(clip, optimizer)
        any_unscaled = any(last_name(call.func) == "unscale_" for _, call in events)
        return not any_unscaled if belongs is None else belongs

    clips = [(s, c) for s, c in events if _is_clip(c) and is_own(c) and not _allows_for_scale(c)]
    if not clips:
        return None
    holder, clip = clips[0]
    unscaling = [(s, call) for s, call in events if unscales(call)]
    # Within one statement the calls of the functions that it enters come last, whenever they run.
    if any(s is holder or events.index((s, c)) < events.index(clips[0]) for s, c in unscaling):
        return None
    late = unscaling[0][1] if unscaling else None
    is_movable = late and parent(late) in block_of(holder) and not unscaling[1:]
    if late and not is_movable:
        return ScaledClip(clip, step, None, late)
    return ScaledClip(
        clip, step, _unscale_position(clip, holder, statement, len(clips) == 1 and not late), late
    )


def _unscales_first(step: ast.Call, optimizer: ast.expr) -> bool:
    """Whether `unscale_` directly follows the backward pass. This test follows no call."""
    for call in reversed([c for c in own_calls(steps.home_of(step)) if precedes(c, step)]):
        given = argument(call, 0, "optimizer")
        if last_name(call.func) == "unscale_" and given and text(given) == text(optimizer):
            statement = statement_of(call)
            block = block_of(statement)
            index = block.index(statement)
            before = own_calls(block[index - 1]) if index else ()
            is_first = all(not own_calls(s) for s in block[:index]) and not any(
                enclosing(statement)
            )
            on_the_way = any(contains(other, step) for other in block)
            return on_the_way and (is_first or any(last_name(c.func) == "backward" for c in before))
    return False


def scaled_clips(module: Module) -> Iterator[ScaledClip]:
    found = [
        (call, optimizer)
        for call in method_calls(module, "step")
        if (optimizer := argument(call, 0, "optimizer"))
        and (owner := receiver(call))
        and not _unscales_first(call, optimizer)
        and _is_scaler(owner)
    ]
    for step, optimizer in found:
        same = (
            call for call in own_calls(steps.home_of(step)) if text(call.func) == text(step.func)
        )
        near = (other for call in same if (other := argument(call, 0, "optimizer")))
        if clip := _scaled_clip(step, optimizer, {*map(text, near)} - {text(optimizer)}):
            yield clip
