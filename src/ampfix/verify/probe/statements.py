"""Finds the first of the user's statements whose result is far from the float32 run's.

A trace function looks at each tensor that a line binds or returns. Values are paired by function,
variable and turn, not by line, because the two runs' sources differ.
"""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from types import FrameType
from typing import Any

from . import arrays
from .journal import Journal
from .nesting import tensors_in
from .tensors import Tensors

_FAR = 0.05
_VISITS = 12
_VALUES = 4000


class Statements:
    def __init__(self, journal: Journal, tensors: Tensors, name: Any) -> None:
        """`name` tells this stretch of the program from others."""
        self.journal = journal
        self.tensors = tensors
        self.layer: str | None = None
        """The layer that is being replayed."""
        self._key = ("statements", name)
        self._values: dict[Any, Any] = journal.recording.get(self._key) or {}
        self._turns: Counter[Any] = Counter()
        self._visits: Counter[Any] = Counter()
        self._blamed: set[str | None] = set()
        self._is_on = False
        self._earlier: Any = None

    def start(self) -> None:
        self._is_on, self._earlier = True, sys.gettrace()
        sys.settrace(self._enter)
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            frame.f_trace = self._enter(frame, "call", None)
            frame = frame.f_back

    def stop(self) -> None:
        if self._is_on:
            self._is_on = False
            sys.settrace(self._earlier)
            self.journal.recording.put(self._key, self._values)

    def _bound(self, frame: FrameType) -> dict[str, Any]:
        kind = self.tensors.kind
        return {n: v for n, v in list(frame.f_locals.items()) if issubclass(type(v), kind)}

    def _enter(self, frame: FrameType, _event: str, _result: Any) -> Any:
        path = self.journal.files.path(frame.f_code.co_filename)
        if not (path and self._is_on) or self._visits[frame.f_code] > _VALUES:
            return None
        known = {name: id(value) for name, value in self._bound(frame).items()}
        line = frame.f_lineno

        def look(frame: FrameType, event: str, result: Any) -> Any:
            nonlocal line
            self._visits.update([frame.f_code, (frame.f_code, line, self.layer)])
            if self._is_on and self._visits[frame.f_code, line, self.layer] <= _VISITS:
                bound = self._bound(frame)
                new = [(name, v) for name, v in bound.items() if known.get(name) != id(v)]
                known.update((name, id(value)) for name, value in new)
                if event == "return":
                    new += [("the result", v) for v in tensors_in(result, self.tensors.kind)]
                for name, value in new:
                    # Meta, batched and traced tensors have no values to read.
                    with contextlib.suppress(Exception):
                        self._take((path, frame.f_code.co_name, name, self.layer), line, value)
            line = frame.f_lineno
            return look if self._is_on else None

        return look

    def _take(self, variable: tuple[str, str, str, Any], line: int, tensor: Any) -> None:
        dtype = self.tensors.dtype(tensor)
        if "float" not in dtype or self.layer in self._blamed:
            return
        shape, values = tuple(tensor.shape), arrays.sample(self.tensors.read(tensor))
        turn = self._turns[variable] = self._turns[variable] + 1
        if self.journal.recording.writes:
            if len(self._values) < _VALUES:
                self._values[variable, turn] = shape, values
            return
        # An edit may have added a line that binds the variable again, as a cast does.
        known = {n: self._values.get((variable, n), (None, None)) for n in (turn, turn - 1)}
        errors = {n: arrays.error(values, old) for n, (was, old) in known.items() if was == shape}
        if not errors or (known[turn][0] is None and len(self._values) >= _VALUES):
            return
        near = [n for n, error in errors.items() if error <= _FAR]
        turn = self._turns[variable] = next(iter(near or errors))
        if not near:
            self._blamed.add(self.layer)
            self.journal.write(
                "statement",
                at=(variable[0], line),
                name=variable[2],
                layer=self.layer,
                dtype=dtype,
                error=errors[turn],
                largest=arrays.largest(known[turn][1]),
            )
