"""A Python file's bytes, its code, and edits carried from one to the other."""

import ast
import random
import sys
import warnings

import pytest
from saved_forms import FILES, NEWER_SYNTAX, edit

from ampfix.errors import EditError, UnreadableError
from ampfix.results import Place
from ampfix.runtime import deep_recursion_without_gc
from ampfix.sources.source import Edit, Source

CLEAN = 'import os\ndef f(a):\n    s = "é"; x = g(a)\n    return x\nlast = f(1)\n'


EDITS = {
    "after-non-ascii": ("g(a)|", ".float()"),
    "line-at-the-top": ("|import os", "import re\n"),
    "line-after-a-statement": ("g(a)|\n", "\n    x += 1"),
    "line-after-the-last": ("f(1)|\n", "\nmore = 2"),
    "line-at-the-end": ("f(1)\n|", "more = 2\n"),
    "delete-a-line": ("    return x\n", ""),
    "delete-the-last-line": ("last = f(1)\n", ""),
    "replace-across-lines": ("g(a)\n    return x", "h(\n        a)"),
}


@pytest.mark.parametrize("change", EDITS)
@pytest.mark.parametrize("form", FILES)
def test_every_saved_form_gets_the_edit_of_the_clean_file(form, change):
    clean, saved = Source("a.py", CLEAN.encode()), Source("a.py", FILES[form](CLEAN))
    expected = clean.apply([edit(clean, *EDITS[change])]).data.decode()
    edited = saved.apply([edit(saved, *EDITS[change])])
    assert expected != CLEAN
    assert edited.data == FILES[form](expected)
    assert edited.compile_error() is None


@pytest.mark.parametrize("form", FILES)
def test_positions_refer_to_the_code(form):
    source = Source("a.py", FILES[form](CLEAN))
    call = next(n for n in ast.walk(source.parse()) if getattr(n, "id", "") == "g")
    offset = source.offset(call.lineno, call.col_offset)
    assert source.code[offset:].startswith(b"g(a)")
    assert source.place(offset) == Place("a.py", call.lineno, 18)


def test_new_lines_end_as_their_neighbours_do():
    source = Source("a.py", b"a = 1\r\nb = 2\nc = 3\r\n")
    edits = [edit(source, "1|", "\nx = 0"), edit(source, "|b", "y = 0\n")]
    assert source.apply(edits).data == b"a = 1\r\nx = 0\r\ny = 0\nb = 2\nc = 3\r\n"


def test_a_character_with_two_encodings_keeps_its_bytes():
    data = b'# coding: cp932\ns = "\x87\x90"; f(s)\n'
    assert data.decode("cp932").encode("cp932") != data
    source = Source("a.py", data)
    assert source.apply([edit(source, "f(s)", "g(s)")]).data == data.replace(b"f(s)", b"g(s)")


@pytest.mark.parametrize("seed", range(10))
def test_random_line_edits_splice_into_the_code(seed):
    rng = random.Random(seed)
    lines = [rng.choice(["", f"v{n} = 'é{n}'", "# c"]) for n in range(8)] + ["end = 1"]
    for form in FILES.values():
        source = Source("a.py", form("\n".join(lines) + "\n"))
        starts = [source.code.index(f"v{n} =".encode()) for n in range(8) if "v" in lines[n]]
        edits, expected = [], source.code
        for start in reversed([*starts, source.code.index(b"end =")]):
            end = rng.choice([start, source.code.index(b"\n", start) + 1])
            text = rng.choice(["", "new = 'à'\n", "a = 1\n\nb = 2\n"])
            edits.insert(0, Edit("a.py", start, end, text))
            expected = expected[:start] + text.encode() + expected[end:]
        assert source.apply(edits).code == expected


@pytest.mark.parametrize(
    ("data", "change", "reason"),
    [
        (b"# coding: latin-1\nx = 1\n", ("x", "中"), "cannot hold"),
        (b"x = 1  # \xd6\xd0\n", ("x = 1  # ??\n", ""), "encoding is unknown"),
    ],
)
def test_an_edit_that_cannot_be_saved_is_refused(data, change, reason):
    source = Source("a.py", data)
    with pytest.raises(EditError, match=reason):
        source.apply([edit(source, *change)])


@pytest.mark.parametrize(
    "code",
    [
        NEWER_SYNTAX + "probe(1)\n",
        "def f[\n    T,  # c ]\n\n    U: 'x]',\n](a=probe(1)): ...\n",
        "class A[T](probe(1)): ...\n",
        "if x: type A[\nT] = probe(1)\n",
        "type = 3\ntype X = probe(1)\n",
        's = f"{d["k"]} é {probe(1)=} {{x}} \\N{EM DASH}"\n',
        's = ("a"  # c\n  f"{"b":{probe(1)}}"\n  "c")\n"next"\n',
        "s = f'{\n  probe(1)  # c\n}'\n",
        "s = f\"{'\\n'.join(x)}\" + rf'\\{probe(1)}'\n",
        's = f"{3!s  }{x != y}{f"{f"{probe(1)}"}"}"\n',
        's = t"{probe(1)}"\n',
        "try: pass\nexcept* a.B, C: probe(1)\n",
        "lazy import os\nlazy from a import b\nprobe(1)\n",
    ],
)
def test_newer_syntax_is_read_with_true_positions(code):
    source = Source("a.py", code.encode())
    [call] = [
        node
        for node in ast.walk(source.parse())
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "probe"
    ]
    start = source.offset(call.lineno, call.col_offset)
    assert source.code[start : source.offset(call.end_lineno, call.end_col_offset)] == b"probe(1)"
    assert source.compile_error() is None


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python reads such strings itself")
def test_a_newer_string_is_a_string_and_takes_no_edit():
    source = Source("a.py", b's = f"{g(d["k"])}"\n')
    assert isinstance(source.parse().body[0].value, ast.JoinedStr)
    with pytest.raises(EditError, match="newer than this Python"):
        source.apply([edit(source, '"])|', ".float()")])
    assert source.apply([edit(source, '}"|', ".strip()")]).data.endswith(b'}".strip()\n')


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'x = 1\nprint "a"\n', r"Python 2 \(line 2\)"),
        (b"x = 0777\n", "Python 2"),
        (b"def f(:\n", "syntax error at line 1"),
        (b"x.cuda(async=True)\n", "syntax error at line 1"),
        (b'x = f"{a\n', "syntax error"),
        ("x = 1\n".encode("utf-16"), "UTF-16"),
        (b"x = 1\0\n", "null bytes"),
        (b"# coding: nonesuch\n", "unknown encoding, nonesuch"),
        (b"# coding: zlib\n", "unknown encoding"),
        ('x = 1\ns = "中文"\n'.encode("gbk"), r"not UTF-8 \(line 2\)"),
        ('# coding: gb2312\ns = "龍"\n'.encode("gbk"), "not valid gb2312"),
        (b"<<<<<<< HEAD\na\n=======\n>>>>>>> b\n", "merge conflicts"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (b"x = 1\n" * 200_000, "over the limit of 1 MB"),
        (b"x = " + b"(" * 5000 + b")" * 5000, "nested too deeply"),
        (b"a\n" * 500_000, "500,000 lines or statements are over the limit of 80,000"),
        (b"a;" * 100_000, "over the limit of 80,000"),
        (b"0," * 500_000, "over the limit of 500,000 names"),
        (b"!ls\ndef f(:\n", "syntax error at line 2"),
        (b"x = a" + b"+a" * 100_000, "nested too deeply"),
        (b"x = a" + b".f()" * 50_000, "nested too deeply"),
        (b"x = " + b"-" * 100_000 + b"1", "nested too deeply"),
        (b"if a: pass\n" + b"elif a: pass\n" * 40_000, "nested too deeply"),
        (b"x = " + b'f"{' * 50_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unreadable_file_gives_its_reason(data, reason):
    source = Source("a.py", data)
    with deep_recursion_without_gc(), pytest.raises(UnreadableError, match=reason):
        source.parse()
    assert source.compile_error()


@pytest.mark.parametrize(
    "code",
    [
        "x = " + "f(" * 100 + ")" * 100,
        "x = a" + ".f()" * 100,
        "x = a" + " + a" * 500,
        "if a: pass\n" + "elif a: pass\n" * 100,
        "".join(" " * n + "if a:\n" for n in range(99)) + " " * 99 + "pass",
    ],
    ids=["calls", "methods", "sum", "elif", "blocks"],
)
def test_the_promised_nesting_is_read(code):
    source = Source("a.py", code.encode())
    assert source.parse().body
    assert source.compile_error() is None


@pytest.mark.parametrize(
    ("old", "new", "reason"), [("ls", "dir", "change a magic"), ("f(|x)", "\n", "stay on the line")]
)
def test_the_magics_of_an_exported_script_take_no_edit(old, new, reason):
    source = Source("a.py", b"!ls\n%time f(x)\n")
    with pytest.raises(EditError, match=reason):
        source.apply([edit(source, old, new)])


@pytest.mark.parametrize(
    ("cell", "is_listed"),
    [
        ("# MAGIC %python\n# MAGIC x = f()", True),
        ("# MAGIC %pip install a\n# MAGIC x = f()", True),
        ("# MAGIC %python x = f()", True),
        ("# MAGIC %time for x in y: f(x)", True),
        ("# MAGIC %pip install a", False),
        ("# MAGIC %environment\n# MAGIC 'client': '1'", False),
        ("# MAGIC %md\n# MAGIC title", False),
        ("# MAGIC %md A title\n# MAGIC words", False),
        ("get_ipython().run_cell_magic('time', '', 'x = f()')", True),
        ("get_ipython().run_line_magic('timeit', 'f()')", True),
        ("get_ipython().run_cell_magic('bash', '', 'ls')", False),
        ("get_ipython().run_line_magic('matplotlib', 'inline')", False),
    ],
)
def test_python_that_an_export_put_in_comments_or_strings_is_listed(cell, is_listed):
    source = Source("a.py", f"# Databricks notebook source\n# COMMAND ------\n{cell}\n".encode())
    assert [reason[:7] for reason in source.unread_cells] == ["line 3:"] * is_listed


def test_a_databricks_file_may_start_with_a_licence():
    code = b"# Copyright\n\n# Databricks notebook source\n# MAGIC %python\n# MAGIC x = f()\n"
    assert [reason[:7] for reason in Source("a.py", code).unread_cells] == ["line 4:"]


@pytest.mark.parametrize(
    "cell",
    ["%%writefile m.py\nb = 2", "%%ipytest\nb = 2", "%time for b in c: f()", "%%timeit b = 2\nf()"],
)
def test_a_cell_of_an_export_that_cannot_be_read_is_named_and_the_rest_is_edited(cell):
    code = f"# %% [code]\n{cell}\n# %% [code]\na = 7\n".encode()
    source = Source("a.py", code)
    assert [reason[:7] for reason in source.unread_cells] == ["line 2:"]
    assert "b" not in ast.unparse(source.parse())
    assert source.apply([edit(source, "7", "8")]).data == code.replace(b"7", b"8")


def test_an_edit_may_take_a_file_over_the_limit():
    source = Source("a.py", b"#" * (2**20 - 1) + b"\n")
    assert source.apply([Edit("a.py", 0, 0, "x = 1\n")]).compile_error() is None


def test_compiling_finds_what_parsing_does_not():
    source = Source("a.py", b"type X = int\nf(dtype=1, dtype=2)\n")
    assert source.parse().body
    assert "repeated" in source.compile_error()


def test_the_users_warnings_are_not_shown():
    source = Source("a.py", b'x = "\\d"\ny = x is 1\n')
    with warnings.catch_warnings(record=True, action="always") as caught:
        source.parse()
        assert source.compile_error() is None
    assert not caught


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_support_files_are_read_in_any_encoding(encoding):
    source = Source("requirements.txt", "# 中文\r\nkeras==3.1".encode(encoding))
    assert source.code.startswith(b"# ")
    assert source.place(source.code.index(b"\nkeras==3.1\n") + 1) == Place("requirements.txt", 2)
