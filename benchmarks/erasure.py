"""Erases the casts that authors wrote after `from_numpy`, to see whether ampfix puts them back.

This reads code on its own, not through ampfix, so that a site that ampfix cannot see still counts.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_MAGIC = re.compile(rb"(?m)^([ \t]*)(?:%%?\w|![\w./ ]).*")


@dataclass(frozen=True, slots=True)
class Site:
    """Where a `from_numpy` call starts once the casts are gone."""

    path: str
    cell: int | None
    line: int
    column: int


def erase(project: Path, method: str) -> tuple[list[Site], list[str]]:
    """Remove `.method()` from every method chain that starts with `from_numpy`, in place.

    Returns the calls that lost a cast, and the files or cells that could not be parsed.
    """
    sites: list[Site] = []
    unparsed: list[str] = []

    def visit(code: bytes, path: str, cell: int | None) -> bytes:
        if b"from_numpy" not in code:
            return code
        try:
            code, starts = erase_in_code(code, method)
        except SyntaxError:
            unparsed.append(path if cell is None else f"{path}:cell {cell}")
            return code
        sites.extend(Site(path, cell, line, column) for line, column in starts)
        return code

    for file in sorted([*project.rglob("*.py"), *project.rglob("*.ipynb")]):
        path, data = file.relative_to(project).as_posix(), file.read_bytes()
        if ".ipynb_checkpoints" in file.parts or b"from_numpy" not in data:
            continue
        if file.suffix == ".py":
            file.write_bytes(visit(data, path, None))
            continue
        notebook = json.loads(data)
        for number, cell in enumerate(notebook["cells"], 1):
            if cell["cell_type"] == "code":
                code = visit("".join(cell["source"]).encode(), path, number)
                cell["source"] = [line.decode() for line in code.splitlines(keepends=True)]
        file.write_text(json.dumps(notebook, indent=1), encoding="utf-8")
    return sites, unparsed


def erase_in_code(code: bytes, method: str) -> tuple[bytes, list[tuple[int, int]]]:
    """`code` without the casts, and the line and column of each call that lost one."""
    lines = code.splitlines(keepends=True)
    chains = [[call for call in chain if _is_cast(call, method)] for _, chain in _chains(code)]
    ends = [(call.end_lineno or 0, call.end_col_offset or 0) for chain in chains for call in chain]
    for line, end in sorted(ends, reverse=True):
        text = lines[line - 1]
        lines[line - 1] = text[: text.rindex(b".", 0, end)] + text[end:]
    erased = b"".join(lines)
    return erased, [
        (start.lineno, len(lines[start.lineno - 1][: start.col_offset].decode()) + 1)
        for (start, _), casts in zip(_chains(erased), chains, strict=True)
        if casts
    ]


def _is_cast(call: ast.Call, method: str) -> bool:
    return _callee(call) == method and not call.args and not call.keywords


def _callee(call: ast.Call) -> str | None:
    match call.func:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return None


def _chains(code: bytes) -> Iterator[tuple[ast.Call, list[ast.Call]]]:
    """Each `from_numpy` call in source order, with the methods that are called on its result."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(code)
        except SyntaxError:
            tree = ast.parse(_MAGIC.sub(rb"\1pass", code))
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    called_on = {call.func.value: call for call in calls if isinstance(call.func, ast.Attribute)}
    for start in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        if _callee(start) == "from_numpy":
            chain = [start]
            while chain[-1] in called_on:
                chain.append(called_on[chain[-1]])
            yield start, chain[1:]
