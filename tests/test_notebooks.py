"""Notebooks: cells as one module, magics, and edits that leave the JSON's bytes alone."""

import json
import random

import pytest
from saved_forms import NOTEBOOKS, edit, jupyter, notebook

from ampfix.errors import EditError, UnreadableError
from ampfix.results import Place
from ampfix.sources import limits
from ampfix.sources.source import Edit, Source

CELLS = ("import os\nimport re", '%%time\ns = "é😀"; x = g(a)\ny = 1\n', "one = 1", "z = 2\nw = 3")
MARKDOWN = {"cell_type": "markdown", "metadata": {}, "source": ["x = g(a)"]}


def source_of(*cells):
    return Source("n.ipynb", jupyter(*cells))


def cells_of(source):
    return ["".join(cell["source"]) for cell in json.loads(source.data)["cells"]]


# The text to find in the code, its replacement, and the cell that results.
EDITS = {
    "after-non-ascii": ("g(a)|", '.to("à")', 1, '%%time\ns = "é😀"; x = g(a).to("à")\ny = 1\n'),
    "at-the-top": ("|import os", "import a\n", 0, "import a\nimport os\nimport re"),
    "after-the-cell-magic": ("|s = ", "t = 0\n", 1, '%%time\nt = 0\ns = "é😀"; x = g(a)\ny = 1\n'),
    "start-of-a-cell": ("|z = 2", "t = 0\n", 3, "t = 0\nz = 2\nw = 3"),
    "end-of-a-cell": ("import re|", "\nimport a", 0, "import os\nimport re\nimport a"),
    "one-line-cell": ("one = 1|", "\ntwo = 2", 2, "one = 1\ntwo = 2"),
    "end-of-the-notebook": ("w = 3\n|", "t = 0\n", 3, "z = 2\nw = 3\nt = 0"),
    "delete-the-first-line": ("z = 2\n", "", 3, "w = 3"),
    "delete-the-last-line": ("import re\n", "", 0, "import os"),
    "delete-a-last-line-that-ends": ("y = 1\n", "", 1, '%%time\ns = "é😀"; x = g(a)\n'),
    "delete-the-only-line": ("one = 1\n", "", 2, ""),
    "replace-the-last-line": ("w = 3\n", "v = 4\nu = 5\n", 3, "z = 2\nv = 4\nu = 5"),
}


@pytest.mark.parametrize("change", EDITS)
@pytest.mark.parametrize("layout", NOTEBOOKS)
def test_an_edit_gives_the_bytes_that_the_same_writer_would(layout, change):
    old, new, index, cell = EDITS[change]
    source = Source("n.ipynb", NOTEBOOKS[layout](*CELLS))
    edited = source.apply([edit(source, old, new)])
    assert edited.data == NOTEBOOKS[layout](*CELLS[:index], cell, *CELLS[index + 1 :])


def test_odd_spellings_and_items_that_are_not_lines_keep_their_bytes():
    data = rb'{"cells":[{"source":["","a = 1\/","2\u000ab", "", " = f(\"\u00e9\")",""],'
    data += rb'"cell_type":"code","outputs":[1e-7]}]}'
    source = Source("n.ipynb", data)
    edited = source.apply([edit(source, '")|', ".float()")])
    assert edited.data == data.replace(rb"\")", rb"\").float()")


@pytest.mark.parametrize("seed", range(100))
def test_random_line_edits_splice_into_the_code(seed):
    rng = random.Random(seed)

    def cell():
        indent = rng.choice(["", "", "  "])
        lines = [
            rng.choice(["", f"{indent}v = 'é'", f"{indent}!ls"]) for _ in range(rng.randrange(4))
        ]
        return rng.choice(["", "%%time\n"]) + "\n".join(lines) + rng.choice(["", "\n"])

    source = Source("n.ipynb", rng.choice([*NOTEBOOKS.values()])(*(cell() for _ in range(6))))
    edits, expected = [], source.code
    for start in reversed([n for n in range(len(expected)) if expected.startswith(b"v =", n)]):
        line_end = source.code.index(b"\n", start)
        start, end, text = rng.choice(
            [
                (start, start, "a = 1\n"),
                (start, line_end + 1, ""),
                (start, line_end + 1, "b = 'à'\nc = 2\n"),
                (line_end, line_end, "\nd = 3"),
            ]
        )
        edits.insert(0, Edit("n.ipynb", start, end, text))
        expected = expected[:start] + text.encode() + expected[end:]
    assert source.apply(edits).code == expected


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("%matplotlib inline\nx = 1", "pass\nx = 1"),
        ("if a:\n    !ls\n    !pip install 'é \\\n  b\nx = 1", "if a:\n    _\n    pass\n\nx = 1"),
        ("files = !ls (\nt = %timeit -o f()", "files = _\nt = _;         f()"),
        ("y = %time f(x)", "y =       f(x)"),
        ("%%pyspark\nx = 1", "x = 1"),
        ("%python\nx = 1", "x = 1"),
        ("%python x = 1", "pass;   x = 1"),
        ("%lprun -f g g(x)", "pass;       g(x)"),
        ("%%timeit -n 1 -r 1\nx = 1", "x = 1"),
        ("%sql\nSELECT 1", ""),
        ("%sql SELECT a\nFROM b", ""),
        ("%sql SELECT 1\nx = 1", "pass\nx = 1"),
        ("%md # Title\nSome words", ""),
        ("%%script false\nx = 1", ""),
        ("np.mean?\n??os\nx = 1", "pass\npass\nx = 1"),
        ("pip install -q keras\ncd ../data\nls = 1", "pass\npass\nls = 1"),
        ("x = (a\n% b\n!= c)\n!ls", "x = (a\n% b\n!= c)\n_"),
        ("s = '''\n!kept\n'''\n!ls", "s = '''\n!kept\n'''\n_"),
        ("%time y = f(x)\n%timeit -n 3 g()", "pass; y = f(x)\npass;        g()"),
        ("\n#@title T\n%%capture out\nx = 1", "x = 1"),
        ("%%bash\nls -l", ""),
        ("  x = 1\n  if x:\n      y = 2", "x = 1\nif x:\n    y = 2"),
        (" import os\nx = 1", "import os\nx = 1"),
        ("await f()", "await f()"),
    ],
)
def test_ipython_syntax_is_masked(cell, code):
    source = source_of(cell)
    assert [line.rstrip() for line in source.code.decode().splitlines()] == code.splitlines()
    assert not source.unread_cells
    assert source.compile_error() is None


def test_places_count_within_a_cell_and_cells_count_markdown():
    source = source_of(MARKDOWN, "a = 1", "", "%%time\n!ls\ns = 'é'; g(a)", "  h(a)")
    assert source.place(source.code.index(b"g(a)")) == Place("n.ipynb", 3, 10, 4)
    assert source.place(source.code.index(b"h(a)")) == Place("n.ipynb", 1, 3, 5)
    assert [source.cell_at(offset) for offset in (0, 5, 6)] == [2, 2, 4]
    assert Source("a.py", b"a = 1\n").cell_at(0) is None


def test_new_lines_in_an_indented_cell_are_indented():
    source = source_of("  a = 1\n  b = 2")
    edits = [edit(source, "|a", "x = 0\n"), edit(source, "2|", "\ny = 0")]
    assert cells_of(source.apply(edits)) == ["  x = 0\n  a = 1\n  b = 2\n  y = 0"]


def test_a_timed_statement_can_be_edited_on_its_line():
    source = source_of("%time y = f(x)")
    assert cells_of(source.apply([edit(source, "f(x)|", ".float()")])) == ["%time y = f(x).float()"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("a = 1\nb", "c", "across cells"),
        ("pass", "c", "magic"),
        ("f(|x)", "\n", "stay on the line"),
        ("a = 1", "a = (", "break cell 1"),
    ],
)
def test_an_edit_that_a_notebook_cannot_take_is_refused(old, new, reason):
    source = source_of("a = 1", "b = 2\n!echo\n%time f(x)")
    with pytest.raises(EditError, match=reason):
        source.apply([edit(source, old, new)])


def test_a_cell_that_cannot_be_read_is_named_and_the_rest_is_analysed():
    source = source_of("a = 1", "%%time\nx = 1\ndef f(:", "%%writefile m.py\nc = 3", "b = 2")
    assert source.code == b"a = 1\nb = 2\n"
    assert [reason[:30] for reason in source.unread_cells] == [
        "cell 2: syntax error at line 3",
        "cell 3: it writes a Python fil",
    ]
    assert cells_of(source.apply([edit(source, "2", "4")]))[1:] == [*cells_of(source)[1:3], "b = 4"]


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("%%python\nx = 1", "%%python runs it as a program of its own"),
        ("%%script --bg /usr/bin/python3\nx = 1", "%%python3 runs it"),
        ("%%writefile m.py -a\nx = 1", "it writes a Python file"),
        ("%%px --local\nx = 1", "ampfix does not know what %%px does"),
        ("%time for x in y: f(x)", "the statement after its magic"),
        ("%%timeit -n 3 x = f()\ng(x)", "its magic's own line holds code"),
    ],
)
def test_python_that_a_magic_keeps_from_analysis_is_listed(cell, reason):
    [listed] = source_of(cell).unread_cells
    assert listed.startswith(f"cell 1: {reason}")


def test_a_cell_of_an_unknown_type_is_not_passed_over():
    cells = [MARKDOWN | {"cell_type": kind} for kind in ("raw", "Code")]
    assert source_of(*cells).code == b"x = g(a)\n"


def test_cells_compile_one_by_one():
    assert source_of("a = 1", "from __future__ import annotations").compile_error() is None
    assert source_of("a = 1", "f(a=1, a=2)").compile_error().startswith("cell 2: keyword")


def test_a_notebook_in_another_language_has_no_code():
    document = notebook("x <- 1") | {"metadata": {"kernelspec": {"language": "R"}}}
    assert Source("n.ipynb", json.dumps(document).encode()).code == b""


@pytest.mark.parametrize(
    ("metadata", "cell"),
    [
        ({"kernelspec": {"language": "scala"}}, "%%pyspark\nx = 1"),
        ({"language_info": {"name": "pyspark"}}, "x = 1"),
    ],
)
def test_python_is_read_whatever_the_kernel_is_called(metadata, cell):
    document = notebook(cell) | {"metadata": metadata}
    assert Source("n.ipynb", json.dumps(document).encode()).code == b"x = 1\n"


def test_outputs_count_towards_the_limit_by_their_values_and_not_by_their_text(monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_VALUES", 100)
    assert source_of("a = 1", MARKDOWN | {"source": "[,{" * 100}).code == b"a = 1\n"
    with pytest.raises(UnreadableError, match="limit of 100 JSON values"):
        source_of("a = 1", MARKDOWN | {"outputs": [[]] * 100}).parse()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (jupyter("a = 1")[:-20], "broken JSON"),
        (b"[]", "malformed"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "malformed"),
        (b"\xff\xfe{}", "not UTF-8"),
        (b"[" * 200_000, "nested too deeply"),
        (jupyter("a = 1\n" * 200_000), "code cells are too large"),
        (jupyter("%time f()\n" * 100_000), "over the limit of 80,000"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_broken_notebook_gives_its_reason(data, reason):
    with pytest.raises(UnreadableError, match=reason):
        Source("n.ipynb", data).parse()
