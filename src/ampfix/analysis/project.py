"""The repository as analysis sees it. Files are parsed when a query first needs them."""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from ampfix.analysis.imports import Imports
from ampfix.analysis.memo import Memo
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import module_of, start_of
from ampfix.errors import UnreadableError
from ampfix.overlay import Overlay
from ampfix.results import Place
from ampfix.rule import Site
from ampfix.settings import Settings

T = TypeVar("T")

_WORDS_ONLY = bytes(c if c > 127 or chr(c).isalnum() or chr(c) == "_" else 32 for c in range(256))
_TEST_NAME = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_TEST_CODE = re.compile(rb"TestCase|pytest|\ndef test_\w*\(\)")
_BASES = re.compile(rb"class [^(:\n]+\(([^:]*)")
_FULL_SEARCH = 2_000_000
_LEAST_SEARCH = 60_000
_IMPORT_LINE = re.compile(rb"\s*(?:from |import |(?:\w+(?: as \w+)?(?:,\s*|\)|\s*$))+\s*(?:#|$))")
_RENAMED = re.compile(rb"(\w+)[ \t]+as[ \t]+(\w+)")
_ALIASED = re.compile(rb"(\w+)[ \t]*=[ \t]*(?:[\w.]+\.)?(\w+)[ \t]*(?:#|$)")
_OUTSIDE = re.compile(rb"\.(?<!\bself\.)([^\W\d][\w\x80-\xff]*)")
_TOO_DEEP = "nested too deeply to analyse"


class Project:
    def __init__(self, overlay: Overlay, settings: Settings) -> None:
        self.overlay = overlay
        self.workspace = overlay.workspace
        self.settings = settings
        self.memo = Memo()
        self.frames: dict[Hashable, Any] = {}
        self.imports = Imports(overlay.sources, self.workspace.root.name, self.code)
        self._modules: dict[str, Module] = {}
        self._unreadable: dict[str, str] = {}
        self._spellings: dict[str, tuple[str, ...]] = {}
        self._surveys: dict[Callable[[Project], Any], Any] = {}

    def code(self, path: str) -> bytes:
        try:
            return self.overlay.sources[path].code
        except UnreadableError:
            return b""

    def module(self, path: str) -> Module | None:
        """The indexed file, or None if it cannot be read."""
        if path not in self._modules and path not in self._unreadable:
            try:
                self._modules[path] = Module(self, self.overlay.sources[path])
            except UnreadableError as error:
                self._unreadable[path] = str(error)
            except RecursionError:
                self._unreadable[path] = _TOO_DEEP
        return self._modules.get(path)

    def why_unreadable(self, path: str) -> str | None:
        if path not in self._modules and path not in self._unreadable:
            try:
                self.overlay.sources[path].parse()
            except UnreadableError as error:
                return str(error)
        return self._unreadable.get(path)

    def refresh(self, paths: Iterable[str]) -> None:
        """Forget what was worked out, because the files at `paths` have been edited."""
        for path in paths:
            self._modules.pop(path, None)
            for word in self._words_of(path):
                if path not in self._words[word]:
                    self._words[word].append(path)
        self.memo = Memo()
        self.frames.clear()
        self._surveys.clear()

    def once(self, survey: Callable[[Project], T]) -> T:
        """The result of a function of the whole project, kept until the next edit."""
        if survey not in self._surveys:
            self._surveys[survey] = survey(self)
        result: T = self._surveys[survey]
        return result

    def _words_of(self, path: str) -> set[bytes]:
        return set(self.code(path).translate(_WORDS_ONLY).split())

    @cached_property
    def _words(self) -> dict[bytes, list[str]]:
        index: dict[bytes, list[str]] = defaultdict(list)
        for path in self.overlay.sources:
            for word in self._words_of(path):
                index[word].append(path)
        return index

    def mentioning(self, word: str) -> list[str]:
        """The files whose text holds `word`."""
        return self._words.get(word.encode(), [])

    def spellings(self, name: str) -> tuple[str, ...]:
        """`name`, and the other names that files give it by an import or a global assignment."""
        if name not in self._spellings:
            word = name.encode()
            found = {name: None}
            for code in map(self.code, self.mentioning(name)):
                for start in _occurrences(code, word):
                    line = code[code.rfind(b"\n", 0, start) + 1 : code.find(b"\n", start)]
                    pairs = _RENAMED.findall(line) if _IMPORT_LINE.match(line) else []
                    if assigned := _ALIASED.match(line):
                        pairs.append((assigned[2], assigned[1]))
                    found |= {new.decode(): None for old, new in pairs if old == word}
            self._spellings[name] = tuple(found)
        return self._spellings[name]

    def outside_readers(self, name: str) -> int:
        """How many files have `x.name` for some `x` other than `self`."""
        return self._attribute_counts[name.encode()]

    @cached_property
    def _attribute_counts(self) -> Counter[bytes]:
        found = (set(_OUTSIDE.findall(self.code(path))) for path in self.overlay.sources)
        return Counter(name for names in found for name in names)

    @cached_property
    def _size(self) -> int:
        return sum(len(self.code(path)) for path in self.overlay.sources)

    @property
    def is_searched_whole(self) -> bool:
        return self._size <= _FULL_SEARCH

    @property
    def search_limit(self) -> int:
        """How many bytes of other files a search for the readers of one name may open.

        All of a repository up to 2 MB. Past that the limit falls as the repository grows, so that
        no chain of searches can draw a whole library into memory.
        """
        return max(_FULL_SEARCH**3 // max(self._size, 1) ** 2, _LEAST_SEARCH)

    def may_be_base(self, name: str) -> bool:
        """Whether any `class` statement may name, among its bases, a class called `name`."""
        return name in self._bases or not self._bases.isdisjoint(self.spellings(name))

    @cached_property
    def _bases(self) -> set[str]:
        listed = (
            found for path in self.mentioning("class") for found in _BASES.findall(self.code(path))
        )
        return set(b" ".join(listed).translate(_WORDS_ONLY).decode(errors="replace").split())

    def holding(self, names: Iterable[str]) -> list[str]:
        """The files that may refer to one of `names`."""
        spellings = (spelling for name in names for spelling in self.spellings(name))
        return sorted({path for spelling in spellings for path in self.mentioning(spelling)})

    def matching(self, pattern: re.Pattern[bytes], paths: Iterable[str] | None = None) -> list[str]:
        """Those of `paths` (by default, of all files) whose text matches `pattern`."""
        candidates = self.overlay.sources if paths is None else paths
        return [path for path in candidates if pattern.search(self.code(path))]

    def is_test(self, path: str) -> bool:
        """Whether a file holds unit tests, as opposed to a script that evaluates a model."""
        return bool(_TEST_NAME.search(path) and _TEST_CODE.search(self.code(path)))

    def modules(self, paths: Iterable[str]) -> Iterator[Module]:
        return (module for path in paths if (module := self.module(path)))

    def site(self, at: ast.AST | Site) -> Site:
        return at if isinstance(at, Site) else Site(module_of(at).path, start_of(at))

    def place(self, at: ast.AST | Site) -> Place:
        site = self.site(at)
        return self.overlay.place(site.path, site.offset)


def _occurrences(code: bytes, word: bytes) -> Iterator[int]:
    """Where `word` ends a line's code, or is followed by a space: not where it is called."""
    start = code.find(word)
    while start >= 0:
        end = start + len(word)
        if code[end : end + 1] in b"\n#" or code[end : end + 4].lstrip()[:1] in b"a#\n":
            yield start
        start = code.find(word, end)


def cite(node: ast.AST) -> str:
    """`data.py:12`: where `node` stands in the user's own text."""
    return str(module_of(node).project.place(node))
