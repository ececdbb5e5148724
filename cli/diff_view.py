"""Changes as a person reads them: coloured, decoded, and by cell in a notebook."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

import click

from ampfix.cli import terminal
from ampfix.cli.terminal import plural, printable, style
from ampfix.git.patch import Hunk, hunks
from ampfix.results import ChangeSet, FileChange
from ampfix.sources.notebook import code_cells
from ampfix.sources.source import Source

_COLOURS = {"-": "red", "+": "green"}
_WORD = re.compile(r"\w+|\s+|.")
_MAX_WORDS = 400
_MAX_BAR = 20


def _texts(path: str, data: bytes) -> dict[int | None, list[bytes]]:
    """The lines of each cell, or under `None` those of the file."""
    source = Source(path, data, limited=False)
    if not source.is_notebook:
        return {None: source.code.splitlines()}
    return {n: text.encode(errors="replace").splitlines() for n, _, text in code_cells(data)}


def _hunks(path: str, change: FileChange) -> Iterator[tuple[int | None, Hunk]]:
    before, after = _texts(path, change.before), _texts(path, change.after)
    for cell, lines in before.items():
        for hunk in hunks(lines, after[cell]):
            yield cell, hunk


def render(files: Mapping[str, FileChange], show_path: Callable[[str], str]) -> Iterator[str]:
    for path, change in files.items():
        for cell, group in groupby(_hunks(path, change), key=lambda item: item[0]):
            name = show_path(path) + ("" if cell is None else f":cell {cell}")
            yield style(f"--- {name}", bold=True)
            yield style(f"+++ {name}", bold=True)
            for _, hunk in group:
                yield style(hunk.header, "cyan")
                yield from _lines(hunk)


def _lines(hunk: Hunk) -> Iterator[str]:
    for is_context, run in groupby(hunk.lines, key=lambda line: line[0] == " "):
        lines = [(sign, printable(text.decode(), keep="\t")) for sign, text in run]
        if is_context:
            yield from (sign + text for sign, text in lines)
            continue
        old, new = ([text for sign, text in lines if sign == wanted] for wanted in "-+")
        for sign, texts, others in (("-", old, new), ("+", new, old)):
            for number, text in enumerate(texts):
                yield _marked(sign, text, others[number] if len(old) == len(new) else text)


def _marked(sign: str, line: str, counterpart: str) -> str:
    """A changed line, with the words that its counterpart lacks picked out."""
    words, others = _WORD.findall(line), _WORD.findall(counterpart)
    parts = [(sign + line, False)]
    if line != counterpart and len(words) + len(others) < _MAX_WORDS:
        matcher = difflib.SequenceMatcher(None, words, others, autojunk=False)
        if matcher.ratio() > 0.4:
            changes = matcher.get_opcodes()
            parts = [
                (sign, False),
                *(("".join(words[c[1] : c[2]]), c[0] != "equal") for c in changes),
            ]
    return "".join(
        click.style(text, _COLOURS[sign], reverse=is_new or None) for text, is_new in parts if text
    )


def stat(change_sets: Sequence[ChangeSet], show_path: Callable[[str], str]) -> Iterator[str]:
    """An overview: for each rule, the files that it changes and by how many lines."""
    names = {path: printable(show_path(path)) for item in change_sets for path in item.files}
    column = max(map(len, names.values()), default=0)
    if terminal.is_terminal():
        column = min(column, terminal.width() - _MAX_BAR - 10)
        names = {p: n if len(n) <= column else f"...{n[3 - column :]}" for p, n in names.items()}
    for change_set in change_sets:
        fixes = plural(len(change_set.findings), "fix", "fixes")
        yield f"{style(change_set.rule, 'cyan', bold=True)}: {fixes}"
        for path, change in sorted(change_set.files.items()):
            signs = [sign for _, hunk in _hunks(path, change) for sign, _ in hunk.lines]
            total = len(signs) - signs.count(" ")
            scale = min(1, (_MAX_BAR - 1) / max(total, 1))
            bar = "".join(
                style(sign * max(int(count * scale), 1), _COLOURS[sign])
                for sign in "+-"
                if (count := signs.count(sign))
            )
            yield f"  {names[path]:<{column}} | {total:>4} {bar}"
