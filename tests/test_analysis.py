"""The shared queries, asked directly. `probe(x)` marks the expression to ask about."""

import ast
import subprocess
import sys

import pytest
from support import migrate, workspace

from ampfix.analysis.project import Repository
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import parent, text
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.ranks import rank_of
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import constants, library_names
from ampfix.overlay import Overlay
from ampfix.settings import Settings

PRELUDE = """
import numpy as np, pandas as pd, torch
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, StandardScaler
f32, u8, ids = np.ones(3, np.float32), np.ones(3, np.uint8), np.arange(3)
"""
DTYPES = {
    "float64": """
        np.zeros(3) | np.full(3, 1.0) | np.arange(0, 1, 0.5) | np.array([]) | np.array([1, 2.0])
        u8 / 255 | ids / 2 | (ids > 0) * 1.0 | np.sqrt(ids) | f32 * np.sqrt(2) | f32 + ids
        f32 + [1.0, 2.0, 3.0] | np.concatenate([f32, np.zeros(1)]) | np.append(f32, 0.0)
        np.array(f32.tolist()) | np.where(ids > 0, 1.0, 0.0) | np.eye(3)[ids] | f32.astype(float)
        np.random.default_rng(0).normal(size=3) | StandardScaler().fit_transform(ids[:, None])
        OneHotEncoder().fit_transform(ids[:, None]).toarray() | torch.from_numpy(np.zeros(3))
        torch.ones(3) + torch.ones(3).double() | pd.DataFrame(np.zeros((1, 1))).values
    """,
    "float32": """
        f32 * 2.0 | f32 * np.pi | f32 + u8 | f32.mean() | np.pad(f32, 1) | np.clip(f32, 0, 1)
        np.where(ids > 0, f32, 0.0) | np.zeros_like(f32) | u8 / np.float32(255)
        np.random.permutation(f32) | StandardScaler().fit(f32[:, None]).transform(f32[:, None])
        torch.tensor([1.0]) | torch.tensor(np.zeros(3).tolist()) | torch.arange(3) / 2
        torch.ones(3) * np.sqrt(2) | torch.ones(3).to(torch.device("cpu"))
    """,
    "int64": """
        np.full(3, 1) | np.random.randint(3, size=3) | np.random.permutation(3) | np.argsort(f32)
        np.where(ids > 0, 1, 0) | LabelEncoder().fit_transform(f32) | torch.ones(2, 2).max(1)[1]
    """,
    "bool": "f32 > 0 | np.isnan(f32)",
    "complex": "np.fft.rfft(np.zeros(4)) | np.zeros(3) * 1j",
}
PARTIAL = "from functools import partial\n"
EXPRESSIONS = {
    expression.strip(): dtype
    for dtype, listed in DTYPES.items()
    for line in listed.strip().splitlines()
    for expression in line.split(" | ")
}


def probed(files):
    project = Repository(Overlay(workspace(files)), Settings())
    calls = (c for m in project.modules(project.mentioning("probe")) for c in m.all(ast.Call))
    return next(call.args[0] for call in calls if getattr(call.func, "id", "") == "probe")


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_dtype(expression):
    facts = dtype_of(probed(f"{PRELUDE}probe({expression})\n"))
    assert {fact.dtype for fact in facts} == {EXPRESSIONS[expression]}


@pytest.mark.frameworks
def test_the_libraries_agree_with_those_dtypes():
    script = PRELUDE + "".join(f"print(({expression}).dtype)\n" for expression in EXPRESSIONS)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    real = [name.removeprefix("torch.").removesuffix("128") for name in done.stdout.split()]
    assert dict(zip(EXPRESSIONS, real, strict=True)) == EXPRESSIONS


@pytest.mark.parametrize(
    "expression", ["np.load('a.npy')", "pd.read_csv('a').values", "f32 + other"]
)
def test_what_the_source_does_not_show_is_unknown(expression):
    assert {fact.dtype for fact in dtype_of(probed(f"{PRELUDE}probe({expression})\n"))} == {""}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\nx = 2\nprobe(x)\nx = 3", {2}),
        ("x = 1\nif c:\n  x = 2\nprobe(x)", {1, 2}),
        ("x = 1\nif c:\n  x = 2\nelse:\n  raise E\nprobe(x)", {2}),
        ("x = 1\nfor i in r:\n  probe(x)\n  x = 2", {1, 2}),
        ("x = 1\nwhile True:\n  x = 2\n  if c:\n    break\n  x = 3\nprobe(x)", {2}),
        ("try:\n  x = 1\nexcept E:\n  x = 2\nprobe(x)", {1, 2}),
        ("def f():\n  global x\n  x = 2\nx = 1\nprobe(x)", {1, 2}),
        ("def f():\n  x = 1\n  def g():\n    nonlocal x\n    x = 2\n  g()\n  probe(x)", {1, 2}),
        ("x = 1\ndef f():\n  x = 2\n  def g():\n    global x\n    probe(x)", {1}),
        ("def same(a):\n  return a\nsame(1)\nprobe(same(2))", {2}),
        ("def f(a, b=3):\n  probe(b)\nf(0, 1)\nf(0, b=2)\nf(0)", {1, 2, 3}),
        ("a, *b, c = 1, 2, 3, 4\nprobe(c)", {4}),
        ("d = {'a': 1, 'b': 2}\nd['a'] = 3\nprobe(d['a'])", {1, 3}),
        ("s = []\ns.append((1, 2))\nfor i, (a, b) in enumerate(s):\n  probe(b)", {2}),
        ("a, b = zip(*[(1, 2), (3, 4)])\nprobe(b[0])", {2, 4}),
        ("from collections import namedtuple\nP = namedtuple('P', 'a b')\nprobe(P(1, 2).b)", {2}),
        ("def g():\n  yield 1\nprobe(next(iter(g())))", {1}),
        ("def make(a):\n  return lambda: a\nmake(1)\nprobe(make(2)())", {2}),
        (
            "class A:\n  def __init__(self, v):\n    self.v = v\n  @property\n  def w(self):\n"
            "    return self.v\nclass B(A):\n  pass\nA(1)\nprobe(B(2).w)",
            {2},
        ),
        ("def f(a):\n  return f(a) if c else a\nprobe(f(1))", {1}),
        ("s = []\ns += (1,)\ns += (2,)\ns.append(3)\nprobe(s[0])", {1, 2, 3}),
        ("s = ()\nfor i in r:\n  s += (1,)\nprobe(s[0])", {1}),
        (PARTIAL + "def f(a, b=3):\n  return b\nprobe(partial(f, b=1)(0))", {1, 3}),
        (PARTIAL + "def f(b=3):\n  return b\nf = partial(f, b=1)\nprobe(f())", {1, 3}),
        (PARTIAL + "def f(b=3):\n  return b\ng, h = partial(f, b=1), f\nprobe(h())", {3}),
        (
            PARTIAL + "class A:\n  def __init__(self, v=3):\n    self.v = v\n"
            "def build(make):\n  return make()\nprobe(build(partial(A, v=1)).v)",
            {1, 3},
        ),
    ],
)
def test_origin(source, expected):
    assert set(constants(probed(source + "\n"))) == expected


SWITCH = "def f(flag=False):\n  {}\n  if flag:\n    return 1\n  return 2\n"
FORCED = "def forced(g):\n  return lambda **k: g(**{'flag': True, **k})\n"


@pytest.mark.parametrize(
    "source",
    [
        SWITCH.format("pass") + "probe(f())",
        SWITCH.format("pass") + "off = False\nprobe(f(off))",
        SWITCH.format("pass") + "def g(on):\n  return f(flag=on)\nprobe(g(False))",
        SWITCH.format("if c:\n    return f(flag) or f()") + "probe(f())",
    ],
)
def test_a_literal_flag_turns_a_branch_off(source):
    assert set(constants(probed(source + "\n"))) == {2}


@pytest.mark.parametrize(
    "source",
    [
        SWITCH.format("pass") + PARTIAL + "probe(partial(f, flag=True)())",
        SWITCH.format("pass") + PARTIAL + "f = partial(f, **options)\nprobe(f())",
        SWITCH.format("pass") + "probe(f(**options))",
        SWITCH.format("pass") + "class C:\n  on = False\nsetattr(C, name, True)\nprobe(f(C.on))",
        FORCED + "@forced\n" + SWITCH.format("pass") + "probe(f())",
        SWITCH.format("if c:\n    return f(flag) or f(True)") + "probe(f())",
        SWITCH.format("if c:\n    return f(not flag)") + "probe(f())",
        SWITCH.format("flag = flag or c") + "probe(f())",
        SWITCH.format("def on():\n    nonlocal flag\n    flag = True\n  on()") + "probe(f())",
        SWITCH.format("pass") + "off = False\ndef on():\n  global off\n  off = True\nprobe(f(off))",
    ],
)
def test_a_flag_that_other_code_may_set_keeps_both_branches(source):
    assert set(constants(probed(source + "\n"))) == {1, 2}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if flag:\n    x + on\n    g(x)\n  else:\n    x + off", {"x + off"}),
        ("global y\n  if flag:\n    y + later\n  else:\n    y = x", {"y + later"}),
    ],
)
def test_a_value_is_followed_only_through_code_that_may_run(body, expected):
    source = f"y = 0\ndef f(x, flag):\n  {body}\nv = make()\nprobe(v)\nf(v, False)\nf(0, True)\n"
    (binding,) = definitions(probed(source))
    found = {text(parent(use.node)) for use in uses(parent(binding).value)}
    assert found == {"probe(v)", *expected}


@pytest.mark.parametrize(
    "source",
    [
        "xs = f()\nwhile c:\n  a, b = zip(*xs)\n  xs = a\nprobe(xs[0])",
        "x = [x]\nfor x in x:\n  pass\nprobe(x[0])",
    ],
)
def test_values_made_from_themselves_end_in_unknown(source):
    assert set(constants(probed(source + "\n"))) <= {...}


@pytest.mark.parametrize(
    "files",
    [
        "from tensorflow.python.keras.layers.core import Dense as D\nprobe(D)",
        "import tf_keras\nprobe(tf_keras.layers.Dense)",
        "from keras.layers import *\nfrom keras.models import *\nprobe(Dense)",
        "probe(tf.keras.layers.Dense)",
        {
            "src/p/__init__.py": "from .a import *",
            "src/p/a.py": "from keras import layers as L",
            "run.py": "import p\nprobe(p.L.Dense)",
        },
        {
            "a/util.py": "L = 1",
            "b/util.py": "from keras import layers as L",
            "b/4.2-run.py": "from util import L\nprobe(L.Dense)",
        },
    ],
)
def test_names_are_resolved(files):
    assert library_names(probed(files)) == ["keras.layers.Dense"]


def test_a_local_name_is_not_the_library():
    assert library_names(probed("class layers:\n  Dense = 1\nprobe(layers.Dense)")) == []


@pytest.mark.parametrize(
    ("source", "rank"),
    [
        ("probe(torch.zeros(2, 3))", 2),
        ("probe(torch.zeros((2, 3)).argmax(dim=1))", 1),
        ("probe(torch.zeros(2, 3).argmax(1, keepdim=True))", 2),
        ("probe(torch.arange(3)[:, None])", 2),
        ("def f(x):\n  n, c, t = x.shape\n  probe(x.sum(-1))", 2),
        ("def f(x):\n  probe(x.sum(-1))", None),
        ("probe(tf.where(m))", 2),
    ],
)
def test_rank(source, rank):
    assert rank_of(probed(source + "\n")) == rank


def test_a_result_that_is_widened_when_it_is_half_can_go_to_numpy():
    source = """
        import torch
        def widen(x):
            return {}
        with torch.autocast("cpu"):
            y = widen(torch.nn.Linear(2, 2)(torch.ones(2)))
        y.numpy()
    """
    widened = source.format("x.float() if x.dtype in (torch.float16, torch.bfloat16) else x")
    assert migrate(widened, "half-to-numpy").findings == ()
    for test in ("flag", "x.dtype == torch.float64", "x.dtype in (torch.float16,)"):
        assert migrate(source.format(f"x.float() if {test} else x"), "half-to-numpy").findings


@pytest.mark.parametrize("method", ["", ".eval()", ".to(device)", ".cuda().eval()"])
def test_a_pretrained_model_stays_one_through_its_own_methods(method):
    source = f"""
        import torch
        from transformers import AutoModelForCausalLM
        model = AutoModelForCausalLM.from_pretrained("distilgpt2"){method}
        with torch.autocast("cpu"):
            logits = model(ids).logits
        logits.numpy()
    """
    assert len(migrate(source, "half-to-numpy").findings) == 1


def test_float64_that_shares_writes_is_reported_in_a_package_too():
    network = """
        import numpy as np
        import torch
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = torch.nn.Linear(4, 4)
            def forward(self, x):
                scales = np.random.rand(4, 4)
                shared = convert(scales)
                scales[0] = 2
                return self.fc(x * shared)
        def convert(array):
            return torch.from_numpy(array)
    """
    files = {"library/__init__.py": "", "library/model.py": network}
    (finding,) = migrate(files, "from-numpy").findings
    assert finding.fix is None
    assert "shares writes" in finding.message
