"""Describes an exception: the user's lines that led to it, and the arrays that they name."""

from __future__ import annotations

import contextlib
import linecache
import re
from types import TracebackType
from typing import Any

from . import arrays
from .files import Files, Line, instruction_span
from .nesting import tensors_in
from .operands import Array
from .tensors import dtype_name

_NAME = re.compile(r"[^\W\d]\w*")


def describe(error: BaseException, files: Files) -> dict[str, Any]:
    try:
        message = str(error)
    except Exception:
        message = ""
    trace: list[Line] = []
    values: list[dict[str, Any]] = []
    entry = error.__traceback__
    while entry is not None:
        if path := files.path(entry.tb_frame.f_code.co_filename):
            trace.append((path, *_span(entry)))
            values = _values(entry, trace[-1])
        entry = entry.tb_next
    # Loader workers, AutoGraph and TensorFlow graphs quote the inner frames in the message.
    quoted = files.quoted(message)
    if isinstance(error, SyntaxError) and error.lineno:
        quoted += [(path, error.lineno) for path in [files.path(error.filename or "")] if path]
    return {
        "type": type(error).__name__,
        "message": message,
        "trace": trace + quoted,
        "values": [] if quoted else values,
        "missing": error.name if isinstance(error, ModuleNotFoundError) else None,
    }


def _span(entry: TracebackType) -> tuple[int, ...]:
    """The line and, from Python 3.11 on, the whole span of the failing expression."""
    return instruction_span(entry.tb_frame.f_code, entry.tb_lasti) or (entry.tb_lineno,)


def _values(entry: TracebackType, at: Line) -> list[dict[str, Any]]:
    """The float arrays that the failing expression names."""
    frame, found = entry.tb_frame, []
    lines = linecache.getlines(frame.f_code.co_filename)[at[1] - 1 : at[3] if at[3:] else at[1]]
    for name in dict.fromkeys(_NAME.findall("".join(lines))):
        for value in tensors_in(frame.f_locals.get(name), Array)[:1]:
            with contextlib.suppress(Exception):
                if "float" in (dtype := dtype_name(value.dtype)):
                    found.append({"name": name, "dtype": dtype, "largest": _largest(value)})
    return found


def _largest(value: Any) -> float | None:
    """The largest finite magnitude. None for a tensor in a graph that is being traced."""
    with contextlib.suppress(Exception):
        plain = value.detach().cpu().double() if hasattr(value, "detach") else value
        return arrays.largest(arrays.numpy().asarray(plain))
    return None
