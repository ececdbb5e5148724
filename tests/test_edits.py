"""The edit verbs keep the layout, comments, quotes and import names that they find."""

import ast
import sys

import pytest
from support import workspace

from ampfix import edits
from ampfix.analysis.project import Repository
from ampfix.overlay import Overlay
from ampfix.settings import Settings


def edited(source, change):
    """`source` after `change` has been given its last call of `f`."""
    overlay = Overlay(workspace(source))
    module = Repository(overlay, Settings()).module("main.py")
    call = [call for call in module.all(ast.Call) if getattr(call.func, "id", "") == "f"][-1]
    return overlay.edited("main.py", change(call)).data.decode()


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("f()", "f(k=1)"),
        ("f(a)", "f(a, k=1)"),
        ("f( a )", "f( a, k=1 )"),
        ("f(a,)", "f(a, k=1,)"),
        ("f((a))", "f((a), k=1)"),
        ("f(a = 2)", "f(a = 2, k = 1)"),
        ("f(a=2, b =3, *c)", "f(a=2, b =3, *c, k =1)"),
        ("f(a= 2)", "f(a= 2, k= 1)"),
        ("f(a=(2))", "f(a=(2), k=1)"),
        ("f(\n  ( a ))", "f(\n  ( a ),\n  k=1)"),
        ("f(k=None)", "f(k=1)"),
        ("f(*a)", "f(*a, k=1)"),
        ("f(a, **b)", "f(a, k=1, **b)"),
        ("f(x for x in y)", "f((x for x in y), k=1)"),
        ("f('é',  # ü\n  b)", "f('é',  # ü\n  b,\n  k=1)"),
        ("f(\n\ta,  # one\n)", "f(\n\ta,  # one\n\tk=1,\n)"),
        ("f(\n    a  # one\n)", "f(\n    a,  # one\n    k=1\n)"),
        ("f(\n    a, b\n)", "f(\n    a, b, k=1\n)"),
        ("f([\n    a,\n])", "f([\n    a,\n], k=1)"),
    ],
)
def test_set_keyword(before, expected):
    assert edited(before + "\n", lambda c: edits.set_keyword(c, "k", "1")) == expected + "\n"


@pytest.mark.parametrize("call", ["f(a)", "f(a = 2)", "f(\n    a, b\n)", "f(\n    a,  # one\n)"])
def test_a_keyword_that_moves_nothing_needs_no_libcst(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "libcst", None)
    result = edited(call + "\n", lambda c: edits.set_keyword(c, "k", "1"))
    assert ast.parse(result).body[0].value.keywords[-1].arg == "k"


def test_libcst_never_sees_an_argument_that_would_overflow_its_stack():
    huge = " or ".join(["a"] * 12_000)
    assert edited(f"f({huge},)\n", lambda c: edits.set_keyword(c, "k", "1")) == f"f({huge}, k=1,)\n"


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("import torch as th\nf()\n", "import torch as th\nf(k=th.float32)\n"),
        ("from torch import float32\nf()\n", "from torch import float32\nf(k=float32)\n"),
        ("from torch import nn\nf()\n", "import torch\nfrom torch import nn\nf(k=torch.float32)\n"),
        ("import os\n\nf()\n", "import os\nimport torch\n\nf(k=torch.float32)\n"),
        ('"""Doc."""\nf()\n', '"""Doc."""\n\nimport torch\nf(k=torch.float32)\n'),
        ("torch = 1\nf()\n", "import torch as amp_torch\n\ntorch = 1\nf(k=amp_torch.float32)\n"),
        (
            "def g():\n    import torch\nf()\n",
            "import torch\n\ndef g():\n    import torch\nf(k=torch.float32)\n",
        ),
    ],
)
def test_spelling(before, expected):
    def change(call):
        name = edits.spell(call, "torch.float32")
        return [*edits.set_keyword(call, "k", name.text), *name.edits]

    assert edited(before, change) == expected


@pytest.mark.parametrize(
    ("before", "quote"), [("f()", '"'), ("a = 'x'\nf()", "'"), ("a = 'x', 'y'\nf(\"z\")", '"')]
)
def test_quotes(before, quote):
    result = edited(before + "\n", lambda c: edits.set_keyword(c, "k", edits.quoted(c, "v")))
    assert f"k={quote}v{quote}" in result


def test_move_takes_the_comments_and_leaves_no_empty_block():
    source = "for a in b:\n\t# why\n\tf(1,\n\t  2)  # how\n"
    result = edited(source, lambda call: edits.move([call.up], call.up.up, ["c"]))
    assert result == "if c:\n\t# why\n\tf(1,\n\t  2)  # how\nfor a in b:\n\tpass\n"


def test_enclose_leaves_the_inside_of_strings():
    source = 'def g():\n  f("""a\n  b""",\n    1)\n'
    result = edited(source, lambda call: edits.enclose([call.up], "with c:"))
    assert result == 'def g():\n  with c:\n    f("""a\n  b""",\n      1)\n'
