"""The style that one file keeps to, and the steps that bring its edits into that style."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from ampfix.analysis.frameworks.start_up import imports_a_choice
from ampfix.analysis.project import Repository
from ampfix.analysis.syntax.imports import closure
from ampfix.engine.layout import ruff, wrapping
from ampfix.engine.layout.drafts import Draft
from ampfix.engine.layout.excerpts import Excerpt, Outline
from ampfix.engine.layout.styles import BLACK_WIDTH, Style
from ampfix.engine.layout.tools import Table
from ampfix.errors import EditError, UnreadableError
from ampfix.sources import parsing
from ampfix.sources.comparing import runs
from ampfix.sources.logical_lines import indentation, logical_lines
from ampfix.sources.passage import Splice, spliced
from ampfix.sources.source import Edit, Source

_UNFORMATTED_SHARE = 0.2
"""How much of a formatted file ruff may disagree with: formatters and their versions differ."""
_MIN_STATEMENTS = 40
"""A shorter file may keep to a style by chance, so only a stated style holds for it."""
_USUAL_LIMITS = (79, 80, BLACK_WIDTH, 100, 120)
_MAX_WIDTH = 320
_WORD = re.compile(rb"\w+")
_IMPORT = re.compile(rb"\s*(?:import|from)\s+([\w.]+)")


def _changed_lines(source: Source, code: bytes) -> list[Splice]:
    old, rows = source.code.splitlines(keepends=True), code.splitlines(keepends=True)
    return [
        (source.offset(gone.start + 1, 0), source.offset(gone.stop + 1, 0), text)
        for gone, added in runs(old, rows, equal=False)
        for text in [b"".join(rows[added.start : added.stop])]
    ]


def _rows(code: bytes | None) -> set[bytes]:
    return set(filter(bytes.strip, (code or b"").splitlines()))


def _counted(code: bytes) -> Counter[bytes]:
    return Counter(_WORD.findall(code))


def format_ahead(edits: Sequence[tuple["StyledFile", Source]]) -> None:
    """Have ruff format the user's files at once, and then the edits of those that it keeps."""
    ruff.format_ahead((f.source.python, options) for f, _ in edits for options in f.candidates)
    kept = [(f.excerpt(edited).after, f.formatting) for f, edited in edits if f.formatting]
    ruff.format_ahead(kept)


class StyledFile:
    """A file as the user has it, and the style that it keeps to."""

    def __init__(self, repository: Repository, source: Source, style: Style) -> None:
        self._repository = repository
        self.source = source
        self.style = style
        self.lines = logical_lines(source.python)
        self.shows_style = sum(not line.is_comment for line in self.lines) >= _MIN_STATEMENTS
        self._is_flat = not any(indentation(line.text) for line in self.lines)
        self._imports = [line.text for line in self.lines if _IMPORT.match(line.text)]
        self._excerpt = lru_cache(maxsize=2)(Outline(source.python, self.lines).excerpt)

    def excerpt(self, edited: Source) -> Excerpt:
        return self._excerpt(edited.python)

    @cached_property
    def _indents(self) -> Table:
        statements = (line.text for line in self.lines if not line.is_comment)
        step = next(filter(None, map(indentation, statements)), b"")
        if not step:
            return {}
        return {"format.indent-style": "tab"} if b"\t" in step else {"indent-width": len(step)}

    def _options(self, width: int) -> Table:
        return self._indents | self.style.formatting | {"line-length": min(width, _MAX_WIDTH)}

    @cached_property
    def candidates(self) -> list[Table]:
        """The options under which a formatter may have written the file."""
        style = self.style
        if not (style.limit or self.shows_style):
            return []
        widths = [style.width] if style.width else [style.limit or BLACK_WIDTH, BLACK_WIDTH]
        return [self._options(width) for width in dict.fromkeys(widths)]

    @cached_property
    def _best_fit(self) -> tuple[Table | None, list[bytes]]:
        """The candidate that changes least, and the statements that it changes."""
        tried = ((options, self._unformatted(options)) for options in self.candidates)
        return min(tried, key=lambda trial: len(trial[1]), default=(None, []))

    @cached_property
    def formatting(self) -> Table | None:
        """The options under which the formatter leaves the file as it is, if there are any."""
        options, changed = self._best_fit
        allowed = _UNFORMATTED_SHARE * len(self.lines) if self.style.width else 0
        return options if len(changed) <= allowed else None

    def _unformatted(self, options: Table) -> list[bytes]:
        formatted = ruff.formatted(self.source.python, options)
        if formatted == self.source.python:
            return []
        # With no formatter named, one changed line settles it, and the rest need not be lexed.
        if not self.style.width and (changed := _rows(self.source.python) - _rows(formatted)):
            return list(changed)
        kept = {line.text for line in logical_lines(formatted or b"")}
        return [line.text for line in self.lines if line.text not in kept]

    @cached_property
    def limit(self) -> int | None:
        if self.style.limit or not self.shows_style:
            return self.style.limit
        if self.formatting:
            return BLACK_WIDTH
        fitting = (n for n in _USUAL_LIMITS if not wrapping.long_lines(self.source.python, n))
        return next(fitting, None)

    def tidied(self, edited: Source) -> bytes:
        for step in (self._drop_imports, self._sort_imports, self._lay_out):
            # What a magic or an odd encoding keeps from being laid out stays as the rule wrote it.
            with suppress(EditError, UnreadableError):
                edits = [Edit(edited.path, a, b, text.decode()) for a, b, text in step(edited)]
                result = edited.apply(edits)
                edited = result if edits and self._compiles(result) else edited
        return edited.data

    def _compiles(self, edited: Source) -> bool:
        """An excerpt may fail where its file does not, as with a notebook's top-level `await`."""
        return not (parsing.compile_error(self.excerpt(edited).after) and edited.compile_error())

    def _drop_imports(self, edited: Source) -> list[Splice]:
        """If the file had no unused import, it loses those whose last use a fix has replaced."""
        if edited.is_notebook or edited.path.endswith("__init__.py"):
            return []
        original, repository = self.source.code, self._repository
        imported, excerpt = _counted(b" ".join(self._imports)), self.excerpt(edited)
        lost = (_counted(excerpt.before) - _counted(excerpt.after)) & imported
        if not lost:
            return []
        before, after = _counted(original), _counted(edited.code)
        unused = [word for word in lost if after[word] <= imported[word] < before[word]]
        users = (
            closure([edited.path], repository.imports.importers) - {edited.path} if unused else ()
        )
        sources = repository.workspace.sources
        if not unused or any(word in sources[path].code for path in users for word in unused):
            return []
        if ruff.without_unused_imports(original) != original:
            return []
        return _changed_lines(edited, ruff.without_unused_imports(edited.code) or edited.code)

    def _sort_imports(self, edited: Source) -> list[Splice]:
        """If the file's imports were in order, new ones take their places among them."""
        if edited.is_notebook or not (self.style.sorts_imports or self.formatting):
            return []
        own = {text.strip(): found[1] for text in self._imports if (found := _IMPORT.match(text))}
        excerpt = self.excerpt(edited)
        new = [
            line._replace(start=excerpt.shifts.before(line.start))
            for line in logical_lines(excerpt.after)
            if _IMPORT.match(line.text) and line.text.strip() not in own
        ]
        if not new:
            return []
        options, original = self.style.sorting(), self.source.code
        if ruff.with_sorted_imports(original, options) != original:
            return []
        code = edited.code
        if imports_a_choice(self._repository, edited.path):
            # Sorted, a framework would be imported before the module that configures it.
            loaded = {name.partition(b".")[0] for name in own.values()}
            tops = (line for line in new if not indentation(line.text))
            late = (n for n in tops if n.text.split()[1].partition(b".")[0] not in loaded)
            code = spliced(code, [(line.end, line.end, b"  # isort: skip") for line in late])
        return _changed_lines(edited, ruff.with_sorted_imports(code, options) or code)

    def _lay_out(self, edited: Source) -> list[Splice]:
        if self.limit is None:
            return []
        excerpt = self.excerpt(edited)
        draft = Draft(excerpt, edited, self.limit, self._is_flat)
        unformatted, splices = set(draft.replaced), list[Splice]()
        if self.formatting:
            unformatted = draft.edits_of(set(self._best_fit[1]))
            splices += draft.formatted(self.formatting, unformatted, self.style.uses_black)
        options = self._options(self.limit) | {"format.quote-style": "preserve"}
        splices += draft.wrapped(options, unformatted)
        in_file = excerpt.shifts.before
        splices = [(in_file(start), in_file(end), text) for start, end, text in splices]
        return sorted(s for s in splices if edited.code[s[0] : s[1]] != s[2])
