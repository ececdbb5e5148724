"""What the text of the files shows without parsing them: where analysis need look, and need not."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain
from weakref import WeakKeyDictionary

from ampfix.errors import UnreadableError
from ampfix.overlay import Overlay
from ampfix.sources.source import Source

_WORDS_ONLY = bytes(c if c > 127 or chr(c).isalnum() or chr(c) == "_" else 32 for c in range(256))
_TEST_NAME = re.compile(r"(^|/)(test/.*|test_[^/]*|[^/]*_test|conftest)\.py$")
_TEST_CODE = re.compile(rb"\b(pytest|unittest|absltest|TestCase)\b|\bdef test_\w*\((self)?\)")
_IMPORT_LINE = re.compile(rb"\s*(?:from |import |(?:\w+(?: as \w+)?(?:,\s*|\)|\s*$))+\s*(?:#|$))")
_RENAMED = re.compile(rb"(\w+)[ \t]+as[ \t]+(\w+)")
_AS = re.compile(rb"as(?<=[ \t]as)[ \t].*")
_ALIASED = re.compile(rb"\n(\w++)[ \t]*=[ \t]*(?:[\w.]+\.)?(\w+)[ \t]*(?=[#\n])")

_aliases: WeakKeyDictionary[Source, dict[str, list[str]]] = WeakKeyDictionary()


class WordIndex:
    def __init__(self, overlay: Overlay, paths: Iterable[str]) -> None:
        self.overlay = overlay
        self.paths = list(paths)
        self._spellings: dict[str, tuple[str, ...]] = {}
        self._tests: dict[str, bool] = {}

    def code(self, path: str) -> bytes:
        try:
            return self.overlay.sources[path].code
        except UnreadableError:
            return b""

    @cached_property
    def _words(self) -> dict[bytes, list[str]]:
        """Most words stand in one file. Those of a file share one list, which never changes."""
        index: dict[bytes, list[str]] = {}
        for path in self.paths:
            alone = [path]
            for word in _words_in(self.code(path)):
                if len(paths := index.setdefault(word, alone)) > 1:
                    paths.append(path)
                elif paths is not alone:
                    index[word] = [*paths, path]
        return index

    def mentioning(self, word: str) -> list[str]:
        """The files whose text holds `word`."""
        return self._words.get(word.encode(), [])

    def spellings(self, name: str) -> tuple[str, ...]:
        """`name`, and the other names that files give it by an import or a global assignment."""
        if name not in self._spellings:
            others = (self._aliases_in(path).get(name, ()) for path in self.mentioning(name))
            self._spellings[name] = tuple(dict.fromkeys(chain([name], *others)))
        return self._spellings[name]

    def _aliases_in(self, path: str) -> dict[str, list[str]]:
        source = self.overlay.sources[path]
        if (found := _aliases.get(source)) is None:
            found = _aliases[source] = defaultdict(list)
            for _, old, new in sorted(_renamings(self.code(path)), key=lambda entry: entry[0]):
                found[old.decode()].append(new.decode())
        return found

    def _mentioned(self, names: tuple[str, ...]) -> Iterable[str]:
        """Those of `names` that a file may hold. A small project holds few of a rule's many."""
        return map(bytes.decode, self._words.keys() & _encoded(names))

    def holding(self, names: Iterable[str]) -> list[str]:
        """The files that may refer to one of `names`."""
        names = self._mentioned(tuple(names))
        spellings = (spelling for name in names for spelling in self.spellings(name))
        return sorted({path for spelling in spellings for path in self.mentioning(spelling)})

    def is_test(self, path: str) -> bool:
        """Whether a file holds unit tests, as opposed to a script that evaluates a model."""
        if path not in self._tests:
            is_named = _TEST_NAME.search(path) and _TEST_CODE.search(self.code(path))
            self._tests[path] = "tests" in path.split("/")[:-1] or bool(is_named)
        return self._tests[path]

    def note_text(self, path: str, new: str) -> Iterator[str]:
        """Take in text that has been added to a file, and yield the words that are new to it."""
        for word in _words_in(new.encode()):
            if path not in (paths := self._words.get(word, [])):
                self._words[word] = [*paths, path]
                yield word.decode()


def _words_in(code: bytes) -> set[bytes]:
    return set(code.translate(_WORDS_ONLY).split())


@lru_cache(maxsize=256)
def _encoded(names: tuple[str, ...]) -> frozenset[bytes]:
    return frozenset(map(str.encode, names))


def _renamings(code: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The offset, the old name and the new one of each import with `as` and each global alias."""
    for found in _AS.finditer(code):
        line = code[code.rfind(b"\n", 0, found.start()) + 1 : found.end()]
        if _IMPORT_LINE.match(line):
            yield from ((found.start(), old, new) for old, new in _RENAMED.findall(line))
    for found in _ALIASED.finditer(b"\n" + code):
        yield found.start(), found[2], found[1]
