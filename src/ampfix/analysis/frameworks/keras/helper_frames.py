"""The frames of the helpers that some code calls, one for each set of abstract arguments.

Without this sharing, a rule that visits every helper of a layer would visit one frame for each
chain of calls.
"""

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from ampfix.analysis.frameworks.keras.policy_code import CodeInFrame, helper_frames
from ampfix.analysis.graphs import reachable
from ampfix.analysis.queries import cut_off, limits, query
from ampfix.analysis.syntax.nodes import arguments
from ampfix.analysis.values.abstract import Frame, Instance

Abstraction = Callable[[ast.expr, Frame], Hashable]
"""What a rule needs to know about an argument. Calls that agree on it share a frame."""


class HelperFrames:
    def __init__(self, abstraction: Abstraction, *, exact: int = 0) -> None:
        """A function's first `exact` frames are never shared: a visit costs less than comparing."""
        self._abstraction, self._exact = abstraction, exact
        self._visits: Counter[ast.AST] = Counter()
        self._representatives: dict[Hashable, CodeInFrame] = {}

    def reachable_from(self, start: CodeInFrame) -> Iterator[CodeInFrame]:
        most = limits(start[0]).helpers
        for number, code in enumerate(reachable([start], self._called)):
            if number > most:
                cut_off(start[0], f"this leads to more than {most:,} calls of helpers")
                return
            yield code

    def _called(self, code: CodeInFrame) -> Iterator[CodeInFrame]:
        for frame in _called_frames(*code):
            self._visits[frame.function] += 1
            is_rare = self._visits[frame.function] <= self._exact
            key = frame if is_rare else _key(frame.function, frame, self._abstraction)
            yield self._representatives.setdefault(key, (frame.function, frame))


@query()
def _called_frames(code: ast.AST, frame: Frame | None) -> tuple[Frame, ...]:
    return tuple(helper_frames((code, frame)))


@query(bottom=None)
def _key(function: ast.AST, frame: Frame, abstraction: Abstraction) -> Hashable:
    if frame.call is None:
        return frame
    names = tuple(keyword.arg for keyword in frame.call.keywords)
    owner = frame.receiver.cls if isinstance(frame.receiver, Instance) else None
    given = tuple(abstraction(node, frame) for node in arguments(frame.call))
    return function, owner, names, given
