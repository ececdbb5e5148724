"""What a `%%name` line makes of the rest of its cell."""

import re

from ampfix.errors import UnreadableError

_LEAD = rb"(?:[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))*+[ \t]*"
_DATABRICKS_LANGUAGES = rb"md|sql|sh|scala|r|fs"
"""Databricks writes a cell's language with one sign."""

_HEADER = re.compile(
    rb"%b(?:%%%%|%%(?=(?:python|pyspark|%b)[ \t]*(?:[\r\n]|\Z)))"
    rb"(?P<name>[\w.]+|!)(?P<arguments>[^\r\n]*)(?:\r\n|\r|\n|\Z)" % (_LEAD, _DATABRICKS_LANGUAGES)
)
_DATABRICKS_TEXT = re.compile(rb"%b%%(?:%b|run|environment)\b" % (_LEAD, _DATABRICKS_LANGUAGES))
_SETUP = re.compile(rb"(?m)^[ \t]*%%(?:timeit|prun)[ \t][^#\n]*[=(]")
_PYTHON = re.compile(r"i?python[\d.]*|pypy3?|pyspark")
_RUNS_ITS_BODY = re.compile(r"time|timeit|capture|prun|debug|memit|wandb|pyspark|local")
_WRITES_ITS_BODY = ("writefile", "file")
_OTHER_LANGUAGE = re.compile(
    r"""(?x) ! | (?:ba|z)?sh | shell | sx | system | cmd | powershell | fs | configure
    | html | javascript | js | svg | latex | markdown | md | dot | mermaid
    | sql | sparksql | bigquery | r | sparkr | scala | julia | octave | perl | ruby | cuda | cu"""
)


def names_python(cell: bytes) -> bool:
    """Whether a cell says that it is Python, as it can in a notebook of another language."""
    header = _HEADER.match(cell)
    return bool(header and _PYTHON.fullmatch(header["name"].decode()))


def is_databricks_text(cell: bytes) -> bool:
    """Whether Databricks takes the whole cell for something other than Python.

    To IPython, a first line such as `%sql SELECT 1` is a line magic, and Python may follow.
    """
    return _DATABRICKS_TEXT.match(cell) is not None


def unread_setup(header: bytes) -> list[str]:
    """Why code on the line of a cell magic, as in `%%timeit x = f()`, is not analysed."""
    reason = "its magic's own line holds code; move that into a cell"
    return [reason] if _SETUP.search(header) else []


def header_length(cell: bytes) -> int | None:
    """How much of a cell comes before its Python, as `%%time` does. None if it holds no Python.

    Raises if it may hold Python that is no part of the notebook's own program.
    """
    length = 0
    while header := _HEADER.match(cell, length):
        name, words = header["name"].decode(), header["arguments"].decode().split()
        is_in_kernel = name == "python" and not header[0].count(b"%%")
        if name in _WRITES_ITS_BODY:
            if any(word.strip("'\"").endswith(".py") for word in words):
                raise UnreadableError("it writes a Python file, which is analysed only once saved")
            return None
        if name == "script":
            name = next((w for w in words if not w.startswith("-")), "").rpartition("/")[2]
            if not _PYTHON.fullmatch(name):
                return None
        if _OTHER_LANGUAGE.fullmatch(name.lower()):
            return None
        if not (is_in_kernel or _RUNS_ITS_BODY.fullmatch(name)):
            if _PYTHON.fullmatch(name):
                raise UnreadableError(
                    f"%%{name} runs it as a program of its own; save it as a file"
                )
            raise UnreadableError(f"ampfix does not know what %%{name} does with it")
        length = header.end()
    return length
