"""One frame for all the calls of a helper whose arguments are alike in the abstract.

A rule that visits every helper of a layer would otherwise visit one frame for each chain of calls.
"""

import ast
from collections.abc import Callable, Hashable, Iterator

from ampfix.analysis.frameworks.keras.policy_code import Run, helper_runs
from ampfix.analysis.graphs import reachable
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.nodes import arguments
from ampfix.analysis.values.abstract import Frame, Instance

Abstraction = Callable[[ast.expr, Frame], Hashable]
"""What a rule needs to know of an argument of the call that enters a frame."""


class Helpers:
    def __init__(self, abstraction: Abstraction) -> None:
        self._abstraction = abstraction
        self._representatives: dict[Hashable, Run] = {}

    def reachable_from(self, start: Run) -> Iterator[Run]:
        return reachable([start], self._called)

    def _called(self, run: Run) -> Iterator[Run]:
        for key, frame in _keyed_helpers(*run, self._abstraction):
            yield self._representatives.setdefault(key, (frame.function, frame))


@query()
def _keyed_helpers(
    code: ast.AST, frame: Frame | None, abstraction: Abstraction
) -> tuple[tuple[Hashable, Frame], ...]:
    return tuple((_key(inner, abstraction), inner) for inner in helper_runs((code, frame)))


def _key(frame: Frame, abstraction: Abstraction) -> Hashable:
    if frame.call is None:
        return frame
    names = tuple(keyword.arg for keyword in frame.call.keywords)
    owner = frame.receiver.cls if isinstance(frame.receiver, Instance) else None
    given = tuple(abstraction(node, frame) for node in arguments(frame.call))
    return frame.function, owner, names, given
