"""How large a file may be. Each limit bounds the time and the memory that reading one takes."""

import re

from ampfix.errors import UnreadableError
from ampfix.sources.kinds import Kind

MEGABYTE = 1 << 20
MAX_BYTES: dict[Kind, int] = {
    "python": MEGABYTE,
    "notebook": 50 * MEGABYTE,
    "support": 10 * MEGABYTE,
}
MAX_CONFIG_BYTES = 100_000
MAX_LINES = 80_000
MAX_TOKENS = 500_000
MAX_JSON_VALUES = 5_000_000

_LINE = re.compile(rb"\S.*")
_TOKEN = re.compile(
    rb"""(?x) \#[^\n]* | "{3}(?s:.*?)"{3} | '{3}(?s:.*?)'{3} | "[^"\n]*+" | '[^'\n]*+'
    | \d[\w.]*+ | [\w\x80-\xff]++ | \S"""
)
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


def too_large(kind: Kind, size: int) -> str | None:
    """Why a file of `size` bytes is not read, if it is not."""
    if size <= MAX_BYTES[kind]:
        return None
    what = "a notebook" if kind == "notebook" else "source code"
    return (
        f"{size / MEGABYTE:.1f} MB is over the limit of {MAX_BYTES[kind] // MEGABYTE} MB for {what}"
    )


def check_code(code: bytes) -> None:
    """A megabyte of one-letter statements takes a gigabyte to parse."""
    if reason := too_large("python", len(code)):
        raise UnreadableError(reason)
    if len(code) <= 2 * MAX_LINES:
        return
    tokens = _TOKEN.findall(code)
    if (lines := len(_LINE.findall(code)) + tokens.count(b";")) > MAX_LINES:
        raise UnreadableError(f"{lines:,} lines or statements are over the limit of {MAX_LINES:,}")
    if len(tokens) > MAX_TOKENS:
        raise UnreadableError(f"it is over the limit of {MAX_TOKENS:,} names, values and operators")


def check_json(document: bytes) -> None:
    """Each value of a notebook's outputs becomes an object, of many times its size in the file."""

    def is_over(text: bytes) -> bool:
        return sum(map(text.count, b",[{")) > MAX_JSON_VALUES

    if is_over(document) and is_over(_JSON_STRING.sub(b"", document)):
        raise UnreadableError(
            f"it is over the limit of {MAX_JSON_VALUES:,} JSON values; clear its outputs"
        )
