"""What the text of the files shows without parsing them: where analysis need look, and need not."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from ampfix.errors import UnreadableError
from ampfix.overlay import Overlay

_WORDS_ONLY = bytes(c if c > 127 or chr(c).isalnum() or chr(c) == "_" else 32 for c in range(256))
_TEST_NAME = re.compile(r"(^|/)(test/.*|test_[^/]*|[^/]*_test|conftest)\.py$")
_TEST_CODE = re.compile(rb"\b(pytest|unittest|absltest|TestCase)\b|\bdef test_\w*\((self)?\)")
_IMPORT_LINE = re.compile(rb"\s*(?:from |import |(?:\w+(?: as \w+)?(?:,\s*|\)|\s*$))+\s*(?:#|$))")
_RENAMED = re.compile(rb"(\w+)[ \t]+as[ \t]+(\w+)")
_ALIASED = re.compile(rb"(\w+)[ \t]*=[ \t]*(?:[\w.]+\.)?(\w+)[ \t]*(?:#|$)")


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
        index: dict[bytes, list[str]] = defaultdict(list)
        for path in self.paths:
            for word in _words_in(self.code(path)):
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

    def holding(self, names: Iterable[str]) -> list[str]:
        """The files that may refer to one of `names`."""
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
            if path not in self._words[word]:
                self._words[word].append(path)
                yield word.decode()


def _words_in(code: bytes) -> set[bytes]:
    return set(code.translate(_WORDS_ONLY).split())


def _occurrences(code: bytes, word: bytes) -> Iterator[int]:
    """Where `word` ends a line's code, or is followed by a space: not where it is called."""
    start = code.find(word)
    while start >= 0:
        end = start + len(word)
        if code[end : end + 1] in b"\n#" or code[end : end + 4].lstrip()[:1] in b"a#\n":
            yield start
        start = code.find(word, end)
