"""A function from old text to new, as a rule whose edits touch only what really changed."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.sources.source import Edit, Source

if TYPE_CHECKING:
    from ampfix.analysis.project import Project
    from ampfix.analysis.syntax.module import Module

Rewrite = Callable[[str, str], tuple[str, str]]
"""From a file's path and text to that text as its library prints it, before and after."""

_WORD = re.compile(r"\w+|\s|.")
_MAX_WORDS = 2000


def rule_name(name: str) -> str:
    """`rename-loss` for `RenameLoss` and for `rename_loss`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", name)
    return re.sub(r"[\W_]+", "-", words).strip("-").lower()


def rewriting_rule(name: str, doc: str, rewrite: Rewrite) -> Rule:
    """A rule that tries `rewrite` on every file. All its edits in one file are one fix."""

    def check(project: Project, module: Module) -> Iterator[Proposal]:
        source = module.source
        before, after = rewrite(source.path, source.python.decode())
        changes = list(_changes(source, before, after))
        fix = Fix.of(*changes)
        for edits in changes:
            yield Proposal(Site(source.path, edits[0].start), f"{rule.summary}.", fix)

    rule = Rule(rule_name(name), doc, check)
    return rule


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _differences(old: list[str], new: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > _MAX_WORDS)
    for tag, i, j, k, m in matcher.get_opcodes():
        if tag != "equal":
            yield i, j, new[k:m]


def _changes(source: Source, before: str, after: str) -> Iterator[list[Edit]]:
    """The edits for each changed line or block. What printing alone would alter is kept."""
    if before == after:
        return
    code, printed = _lines(source.python.decode()), _lines(before)
    starts = [0, *accumulate(len(line.encode()) for line in code)]
    line_of = _alignment(printed, code)
    for first, last, new in _differences(printed, _lines(after)):
        if last - first == len(new):
            blocks = [(first + n, first + n + 1, [line]) for n, line in enumerate(new)]
        else:
            blocks = [(first, last, new)]
        for i, j, lines in blocks:
            i, j = line_of[i], line_of[j]
            text = "".join(lines)
            if i == j and _continues_a_cell(source, starts[i], text):
                yield [Edit(source.path, starts[i] - 1, starts[i] - 1, "\n" + text[:-1])]
            elif edits := list(_edits(source.path, starts[i], "".join(code[i:j]), text)):
                yield edits


def _continues_a_cell(source: Source, offset: int, text: str) -> bool:
    """Between two cells, new lines that are indented, or imports, go with the earlier one."""
    is_between = offset > 0 and source.cell_at(offset - 1) != source.cell_at(offset)
    return is_between and text.lstrip("\n").startswith((" ", "\t", "import ", "from "))


def _alignment(printed: list[str], code: list[str]) -> list[int]:
    """For each line of `printed`, and its end, the matching line of `code`."""
    if len(printed) == len(code):
        return list(range(len(code) + 1))
    opcodes = difflib.SequenceMatcher(None, printed, code).get_opcodes()
    lines = [min(k + n, m) for _, i, j, k, m in opcodes for n in range(j - i)]
    return [*lines, len(code)]


def _edits(path: str, start: int, old: str, new: str) -> Iterator[Edit]:
    """Word by word, so that an edit stays clear of magics and of other cells where it can."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    offsets = [*accumulate((len(word.encode()) for word in old_words), initial=start)]
    for i, j, words in _differences(old_words, new_words):
        yield Edit(path, offsets[i], offsets[j], "".join(words))
