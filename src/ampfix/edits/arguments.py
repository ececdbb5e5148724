"""Edits to an argument list, made with LibCST so that its layout and comments are kept.

LibCST sees only the list's skeleton, in which each argument is a name of the same length. It
is slow to import, and a plain insertion, which moves nothing, does without it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from os.path import commonprefix
from typing import TYPE_CHECKING

from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    end_of,
    module_of,
    position,
    start_of,
    text,
)
from ampfix.edits.expressions import replace, splice, wrap
from ampfix.sources.logical_lines import indentation
from ampfix.sources.source import Edit

if TYPE_CHECKING:
    import libcst as cst

_FILLER = b"Z"
_EQUALS = re.compile(r"[ \t]*=[ \t]*")
_ONLY_SPACE = re.compile(rb"[ \t]*|\n\s*")
_REST_OF_LINE = re.compile(rb",[ \t]*(?:#.*)?(?=\n\s*[)\]}])")


def _shared_start(first: str, second: str) -> str:
    return commonprefix([first, second])  # noqa: RUF071 (these are not paths)


def _reshape(call: ast.Call, change: Callable[[cst.Call], cst.Call]) -> list[Edit]:
    """Apply a LibCST change to a call, and return the one edit that makes it."""
    import libcst as cst

    start = start_of(call)
    skeleton = bytearray(module_of(call).source.code[start : end_of(call)])
    for node in (call.func, *arguments(call)):
        value = node.value if isinstance(node, ast.Starred) else node
        first, last = start_of(value) - start, end_of(value) - start
        skeleton[first:last] = _FILLER * (last - first)
    old = f"({skeleton.decode()})"
    parsed = cst.ensure_type(cst.parse_expression(old), cst.Call)
    new = cst.Module([]).code_for_node(change(parsed))
    head = _shared_start(old, new)
    tail = _shared_start(old[len(head) :][::-1], new[len(head) :][::-1])
    begin = start + len(head.encode()) - 1
    end = end_of(call) - len(tail.encode()) + 1
    return [splice(call, begin, end, new[len(head) : len(new) - len(tail)])]


def _own_line_indent(node: ast.AST) -> str | None:
    """The indentation of an argument that begins its line."""
    code, start = module_of(node).source.code, start_of(node)
    lead = code[code.rfind(b"\n", 0, start) + 1 : start]
    return None if lead.strip(b" \t*(") else indentation(lead).decode()


def _comma(item: ast.AST) -> str:
    """What parts `item` from a new neighbour, which gets a line of its own if `item` has one."""
    indent = _own_line_indent(item)
    return ", " if indent is None else f",\n{indent}"


def _equals(call: ast.Call) -> str:
    """`=`, spaced as in the call's last keyword."""
    found = (_EQUALS.match(text(k), len(k.arg)) for k in reversed(call.keywords) if k.arg)
    return next((match[0] for match in found if match), "=")


def _in_order(call: ast.Call) -> list[ast.AST]:
    """A call's arguments in source order."""
    return sorted([*call.args, *call.keywords], key=position)


def _separator(indent: str | None, comment: cst.TrailingWhitespace | None = None) -> cst.Comma:
    import libcst as cst

    if indent is None:
        return cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
    first_line = comment or cst.TrailingWhitespace()
    gap = cst.ParenthesizedWhitespace(first_line, last_line=cst.SimpleWhitespace(indent))
    return cst.Comma(whitespace_after=gap)


def set_keyword(call: ast.Call, name: str, value: str) -> list[Edit]:
    """Pass `name=value`: in the keyword's place if it is there, else last but before `**kwargs`."""
    if existing := argument(call, None, name):
        return replace(existing, value)
    given = _in_order(call)
    if not given:
        return [splice(call, end_of(call) - 1, end_of(call) - 1, f"{name}={value}")]
    if isinstance(given[0], ast.GeneratorExp) and end_of(given[0]) == end_of(call):
        return wrap(given[0], "(", f", {name}={value})")
    if isinstance(last := given[-1], ast.keyword) and last.arg is None:
        return insert_item_before(last, f"{name}={value}")
    keyword, indent = name + _equals(call) + value, _own_line_indent(last)
    code = module_of(call).source.code
    if _ONLY_SPACE.fullmatch(code, end_of(last), end_of(call) - 1):
        return wrap(last, "", _comma(last) + keyword)
    if indent is not None and _REST_OF_LINE.match(code, end_of(last)):
        return insert_item_after(last, keyword)

    def change(parsed: cst.Call) -> cst.Call:
        import libcst as cst

        last = parsed.args[-1]
        new = cst.ensure_type(cst.parse_expression(f"f({keyword})"), cst.Call).args[0]
        new = new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
        comma = last.comma if isinstance(last.comma, cst.Comma) else None
        tail = comma.whitespace_after if comma else last.whitespace_after_arg
        comment = None
        if indent is not None and isinstance(tail, cst.ParenthesizedWhitespace):
            # A comment at the end of the line stays with the argument that it is about.
            comment, tail = tail.first_line, tail.with_changes(first_line=cst.TrailingWhitespace())
            if comma:
                new = new.with_changes(comma=comma.with_changes(whitespace_after=tail))
            else:
                new = new.with_changes(whitespace_after_arg=tail)
        before = last.with_changes(
            comma=_separator(indent, comment), whitespace_after_arg=cst.SimpleWhitespace("")
        )
        return parsed.with_changes(args=[*parsed.args[:-1], before, new])

    return _reshape(call, change)


def insert_item_before(item: ast.AST, new: str) -> list[Edit]:
    """Add to a list or dictionary, on a line of its own if `item` (or its key) has one."""
    return wrap(item, new + _comma(item), "")


def insert_item_after(item: ast.AST, new: str) -> list[Edit]:
    """Add after the last item: on a line of its own, if the closing bracket has one."""
    code = module_of(item).source.code
    if rest := _REST_OF_LINE.match(code, end_of(item)):
        indent = indentation(code[code.rfind(b"\n", 0, start_of(item)) + 1 : end_of(item)]).decode()
        return [splice(item, rest.end(), rest.end(), f"\n{indent}{new},")]
    return wrap(item, "", f", {new}")


def append_item(items: Iterable[ast.AST], new: str) -> list[Edit]:
    """Add to an argument or parameter list, after whichever of `items` ends last."""
    return insert_item_after(max(items, key=end_of), new)


def insert_first_argument(call: ast.Call, value: str) -> list[Edit]:
    given = _in_order(call)
    if not given:
        return [splice(call, end_of(call) - 1, end_of(call) - 1, value)]

    def change(parsed: cst.Call) -> cst.Call:
        import libcst as cst

        new = cst.Arg(cst.parse_expression(value), comma=_separator(_own_line_indent(given[0])))
        return parsed.with_changes(args=[new, *parsed.args])

    return _reshape(call, change)


def remove_argument(call: ast.Call, value: ast.expr) -> list[Edit]:
    given = [node.value if isinstance(node, ast.keyword) else node for node in _in_order(call)]
    index = given.index(value)

    def change(parsed: cst.Call) -> cst.Call:
        args = list(parsed.args)
        removed = args.pop(index)
        if args and index == len(args):
            layout = {"comma": removed.comma, "whitespace_after_arg": removed.whitespace_after_arg}
            args[-1] = args[-1].with_changes(**layout)
        return parsed.with_changes(args=args)

    return _reshape(call, change)
