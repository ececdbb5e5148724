"""`ast` and `compile`, without warnings or crashes, and with reasons that a user can act on."""

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator

from ampfix.errors import UnreadableError
from ampfix.sources.lowering import Lowered, lower

_PYTHON_2 = re.compile(
    r"""(?x) \b(?:print|exec)\s+["'\w>] | \bexcept\b.*,\s*\w+\s*: | \braise\s+[\w.]+\s*,
    | <> | \b\d+L\b | (?<![\w.])0\d+\b | \bur["'] | `.+`"""
)
_CONFLICT = re.compile(rb"(?m)^<{7} ")
_DEPTH = 1000
"""The recursion limit that `ast` and `compile` are built for. They recurse in C."""


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Silence warnings about the user's code, and keep deep nesting from overflowing the stack."""
    limit, frames = sys.getrecursionlimit(), 0
    if limit > 2 * _DEPTH:
        frame = sys._getframe()
        while frame.f_back:
            frame, frames = frame.f_back, frames + 1
        sys.setrecursionlimit(min(limit, 2 * frames + _DEPTH))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (RecursionError, MemoryError):
        raise UnreadableError("nested too deeply") from None
    finally:
        sys.setrecursionlimit(limit)


def parse(code: bytes, first_line: int = 1) -> tuple[ast.Module, Lowered]:
    """The tree of `code`, and the text that it was made from."""
    with guarded():
        try:
            return ast.parse(code.decode()), Lowered(code)
        except (SyntaxError, ValueError) as error:
            failure = error
        lowered = lower(code)
        if lowered.spans:
            try:
                return ast.parse(lowered.text.decode()), lowered
            except (SyntaxError, ValueError) as error:
                failure = error
    raise UnreadableError(_reason(failure, code, first_line))


def compile_error(text: bytes, flags: int = 0) -> str | None:
    """What `compile` has against code that parses, such as a repeated keyword."""
    try:
        with guarded():
            compile(text.decode(), "<source>", "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})"
    except (ValueError, UnreadableError) as error:
        return str(error)
    return None


def _reason(error: Exception, code: bytes, first_line: int) -> str:
    if b"\0" in code:
        return "not text: it holds null bytes"
    if _CONFLICT.search(code):
        return "it has unresolved merge conflicts"
    if not isinstance(error, SyntaxError) or not error.lineno:
        return f"syntax error: {error}"
    line = error.lineno + first_line - 1
    if "too many" in error.msg and ("nested" in error.msg or "indentation" in error.msg):
        return f"nested too deeply (line {line})"
    if _PYTHON_2.search((error.text or "")[:500]):
        return f"looks like Python 2 (line {line})"
    return f"syntax error at line {line}: {error.msg}"
