"""The ways in which people save the same Python, as a file and as a notebook."""

import codecs
import json

from ampfix.sources.source import Edit

NEWER_SYNTAX = """\
type Pair[T] = tuple[T, T]
def first[T: (int, str) = int](pair: Pair[T]) -> T: ...
class Box[*Ts, **P]: ...
title = f"{"a" + f"{names["é"]!r:>{10}}"}" t"{title}"
try: pass
except KeyError, OSError: pass
"""


def edit(source, old, new):
    """Replace the first `old` in the code; a `|` in it marks a point of insertion instead."""
    before, bar, after = old.encode().partition(b"|")
    start = source.code.index(before + after)
    if bar:
        return Edit(source.path, start + len(before), start + len(before), new)
    return Edit(source.path, start, start + len(before), new)


def declared(encoding, comment):
    return lambda text: f"# -*- coding: {encoding} -*- {comment}\n{text}".encode(encoding)


# Each takes a file's text, and gives its bytes.
FILES = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "lone-cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "no-final-newline": lambda text: text.removesuffix("\n").encode(),
    "crlf-no-final-newline": lambda text: text.removesuffix("\n").replace("\n", "\r\n").encode(),
    "gbk": declared("gbk", "中文"),
    "latin-1": declared("latin-1", "déjà"),
    "utf-8-cookie": declared("utf-8", "😀"),
    "gbk-comment-undeclared": lambda text: "# 中文注释\n".encode("gbk") + text.encode(),
    "form-feed": lambda text: f"\f\n# a\u2028b\n{text}".encode(),
    "newer-syntax": lambda text: (text + NEWER_SYNTAX).encode(),
}


def notebook(*cells, split=True):
    """A notebook's document. A cell is its code, or a dict that is used as it is."""

    def code(text):
        source = text.splitlines(keepends=True) if split else text
        output = {"output_type": "display_data", "data": {"source": ["é/1"]}, "metadata": {}}
        return {
            "cell_type": "code",
            "execution_count": 1,
            "metadata": {},
            "outputs": [output],
            "source": source,
        }

    return {
        "cells": [cell if isinstance(cell, dict) else code(cell) for cell in cells],
        "metadata": {"kernelspec": {"language": "python", "name": "python3"}},
        "nbformat": 4,
        "nbformat_minor": 2,
    }


def jupyter(*cells, split=True):
    text = json.dumps(notebook(*cells, split=split), indent=1, ensure_ascii=False)
    return f"{text}\n".encode()


def colab(*cells):
    document = notebook(*cells)
    document["cells"] = [dict(reversed(cell.items())) for cell in document["cells"]]
    return json.dumps(dict(reversed(document.items())), indent=2, ensure_ascii=False).encode()


def format_3(*cells):
    cells = [
        {"cell_type": "code", "input": cell["source"], "language": "python", "outputs": []}
        for cell in notebook(*cells)["cells"]
    ]
    return json.dumps({"nbformat": 3, "worksheets": [{"cells": cells}]}, indent=1).encode()


# Each takes the cells' texts, and gives the notebook's bytes.
NOTEBOOKS = {
    "jupyter": jupyter,
    "colab": colab,
    "string-source": lambda *cells: jupyter(*cells, split=False),
    "one-line-escaped": lambda *cells: json.dumps(notebook(*cells)).encode(),
    "crlf-json": lambda *cells: jupyter(*cells).replace(b"\n", b"\r\n"),
    "crlf-source": lambda *cells: jupyter(*(cell.replace("\n", "\r\n") for cell in cells)),
    "bom": lambda *cells: codecs.BOM_UTF8 + jupyter(*cells),
    "format-3": format_3,
}
