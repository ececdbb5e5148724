"""Users' text, made safe to show: file names and code must never act on what displays them."""

import re

# What a forge acts on in a commit message: mentions, issue references, `[skip ci]`, and links.
_ACTIVE = re.compile(
    r"(@(?=\w)|[#!](?=\d)|\bGH(?=-\d)|\[(?=(?:skip|ci|no|actions)\b)|:(?=//))", re.I
)


def printable(text: str, keep: str = "") -> str:
    """`text` with control characters, but for those in `keep`, spelled out as escapes."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in keep or c in "\xa0\u3000" else _escape(c) for c in text
    )


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # A byte of a file name that is not UTF-8.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def inert(text: str) -> str:
    """One line of `text` for a commit message. A zero-width space disarms mentions and the like."""
    return _ACTIVE.sub("\\1\u200b", printable(text))
