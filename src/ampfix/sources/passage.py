"""A run of saved text (a file or a cell), its normal form, and edits carried back from that."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ampfix.errors import EditError, UnreadableError
from ampfix.sources.lexing import Span, tokens

Splice = tuple[int, int, bytes]
"""Replace the bytes from one offset to another."""

_COOKIE = re.compile(
    rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)
_EDITOR_SUFFIX = re.compile(r"-(?:unix|dos|mac)$")
_LINE_END = re.compile(rb"(?:\r\n?|\n)\Z")


def spliced(data: bytes, splices: Iterable[Splice]) -> bytes:
    parts, position = [], 0
    for start, end, text in splices:
        parts += [data[position:start], text]
        position = end
    return b"".join([*parts, data[position:]])


@dataclass(frozen=True, slots=True)
class Passage:
    """`code` is `raw` as UTF-8, without `indent`, and with `\\n` at the end of every line."""

    raw: bytes
    code: bytes
    encoding: str = "utf-8"
    indent: bytes = b""
    lost: tuple[Span, ...] = ()
    """Comments whose bytes are in no known encoding. `code` has `?` for each such byte."""

    newline: bytes = b"\n"
    """How lines end, should `raw` have only one."""

    @classmethod
    def of_cell(cls, raw: bytes, newline: bytes) -> "Passage":
        """IPython takes the first line's indentation off every line that has it."""
        code = _normal(raw)
        first = code.lstrip().partition(b"\n")[0]
        indent = code[: code.find(first)].rpartition(b"\n")[2] if first else b""
        if indent and first.startswith(b"#"):
            indent = b""
        if indent:
            code = b"".join(line.removeprefix(indent) for line in code.splitlines(keepends=True))
        return cls(raw, code, indent=indent, newline=newline)

    @classmethod
    def of_text(cls, raw: bytes) -> "Passage":
        """Any file that is not Python."""
        is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return cls(raw, _normal(raw.decode("utf-16" if is_wide else "utf-8", "replace").encode()))

    @classmethod
    def of_python(cls, raw: bytes) -> "Passage":
        """A Python file, after its byte-order mark if it has one."""
        if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UnreadableError("saved as UTF-16, which Python cannot run")
        cookie = _COOKIE.match(raw)
        encoding = _codec(cookie[1].decode()) if cookie else "utf-8"
        if encoding != "utf-8":
            try:
                return cls(raw, _normal(raw.decode(encoding).encode()), encoding)
            except UnicodeError:
                pass  # With `working-tree-encoding`, git stores UTF-8 beneath another cookie.
        code = _normal(raw)
        if _is_utf8(code):
            return cls(raw, code)
        if encoding != "utf-8":
            raise UnreadableError(f"not valid {encoding}, the encoding that it declares")
        return _with_stray_comments(raw, code)

    @property
    def padded(self) -> bytes:
        """`raw`, with an end to its last line. `splices` refer to this."""
        if not self.raw or self.raw.endswith((b"\n", b"\r")):
            return self.raw
        ending = max(self.raw.rfind(b"\n"), self.raw.rfind(b"\r"))
        return self.raw + (_line_end(self.raw[: ending + 1]) if ending >= 0 else self.newline)

    def splices(self, edits: Sequence[Splice]) -> list[Splice]:
        """Edits of `code` as edits of `padded`. New lines end as their neighbours do."""
        raw_lines = self.padded.splitlines(keepends=True) or [b""]
        raw_starts = [0, *accumulate(map(len, raw_lines))]
        starts = [0, *accumulate(map(len, self.code.splitlines(keepends=True)))]

        def locate(offset: int) -> tuple[int, bytes]:
            line = bisect_right(starts, offset) - 1
            if line >= len(raw_lines):
                return raw_starts[-1], raw_lines[-1]
            margin = len(self.indent) if raw_lines[line].startswith(self.indent) else 0
            before = self._encoded(self.code[starts[line] : offset])
            return raw_starts[line] + margin + len(before), raw_lines[line]

        splices = []
        for start, end, text in edits:
            (raw_start, line), (raw_end, _) = locate(start), locate(end)
            if self.indent and {start, end} <= set(starts) and text[-1:] in (b"", b"\n"):
                # Whole lines come and go with their indentation.
                raw_start, raw_end = (raw_starts[starts.index(at)] for at in (start, end))
                new = b"".join(self.indent + part for part in text.splitlines(keepends=True))
            else:
                new = text.replace(b"\n", b"\n" + self.indent)
            splices.append((raw_start, raw_end, self._encoded(new).replace(b"\n", _line_end(line))))
        return splices

    def trimmed(self, edited: bytes) -> bytes:
        """Take the padding off again, where that leaves the same `code`."""
        if self.padded == self.raw:
            return edited
        shorter = _LINE_END.sub(b"", edited[-2:], count=1)
        shorter = edited[:-2] + shorter
        return shorter if shorter and not shorter.endswith((b"\n", b"\r")) else edited

    def _encoded(self, text: bytes) -> bytes:
        try:
            return text.decode().encode(self.encoding)
        except UnicodeError:
            raise EditError(f"the file's encoding, {self.encoding}, cannot hold the text") from None


def _normal(text: bytes) -> bytes:
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text + b"\n" if text and not text.endswith(b"\n") else text


def _line_end(line: bytes) -> bytes:
    ending = _LINE_END.search(line[-2:])
    return ending[0] if ending else b"\n"


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False


def _codec(cookie: str) -> str:
    try:
        name = codecs.lookup(_EDITOR_SUFFIX.sub("", cookie.lower())).name
        "".encode(name)  # Refuses codecs such as `zlib`.
    except (LookupError, UnicodeError):
        raise UnreadableError(f"it declares an unknown encoding, {cookie}") from None
    return "utf-8" if name == "utf-8-sig" else name


def _with_stray_comments(raw: bytes, code: bytes) -> Passage:
    """Python imports a file whose comments alone are in some other encoding."""
    text, lost = bytearray(code), []
    try:
        for kind, start, end, _ in tokens(code):
            if kind == "comment" and not _is_utf8(comment := code[start:end]):
                text[start:end] = comment.decode(errors="surrogateescape").encode(errors="replace")
                lost.append((start, end))
        text.decode()
    except RecursionError:
        raise UnreadableError("nested too deeply") from None
    except UnicodeDecodeError as error:
        line = code.count(b"\n", 0, error.start) + 1
        raise UnreadableError(
            f"not UTF-8 (line {line}), and it declares no other encoding"
        ) from None
    return Passage(raw, bytes(text), lost=tuple(lost))
