"""A program's findings depend on the program alone, and a limit never passes for an answer."""

import ast
import random
from dataclasses import replace

import pytest
from golden_pairs import PAIRS, write_tree
from support import after, migrate, workspace

from ampfix import api, engine
from ampfix.analysis.cut_offs import Limits
from ampfix.analysis.frameworks.torch.widths import widths
from ampfix.analysis.project import Repository
from ampfix.analysis.queries import Solver
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.ranks import rank_of
from ampfix.analysis.values import summaries
from ampfix.analysis.values.calls import callers
from ampfix.analysis.values.flow import Flow, uses
from ampfix.analysis.values.origins import origin
from ampfix.overlay import Overlay
from ampfix.settings import Settings
from ampfix.sources.discovery import discover
from ampfix.sources.source import Edit

PLAIN = [pair for pair in PAIRS if not pair.enable]
PADDING = [
    "import torch\ntorch.nn.Linear(2, 2).double()\ntorch.set_default_dtype(torch.float64)\n",
    "import torch\ndef run(model, x):\n    with torch.autocast('cuda'):\n        return model(x)\n",
    "import keras\nkeras.backend.set_floatx('float64')\n",
    "import keras\nkeras.mixed_precision.set_global_policy('mixed_float16')\n",
    "import tf_keras\nclass Outer(tf_keras.layers.Layer):\n    def __init__(self, name):\n"
    "        self.block = REGISTRY[name]()\n    def call(self, x):\n"
    "        return x + self.block(x)\n",
    "class Step:\n    def training_step(self, batch):\n        return batch[0].long()\n",
    "import torch\nassert isinstance(scaler, torch.cuda.amp.GradScaler)\n",
    "import os\nos.environ['TF_USE_LEGACY_KERAS'] = '1'\n",
    "def forward(x):\n    return x\n" * 200,
]


def each(seed):
    sample = random.Random(seed).sample(PLAIN, 120)
    return pytest.mark.parametrize("pair", sample, ids=lambda pair: pair.name)


def run(folder, files, change=lambda rule: rule, limits=None, target=None, select=()):
    settings = Settings(select, target=target or {})
    rules = [change(rule) for rule in api.choose_rules(settings)]
    return engine.run(discover([write_tree(folder, files)]), rules, settings, limits=limits)


@each(1)
def test_code_that_no_import_joins_changes_nothing(pair, tmp_path):
    chosen = random.Random(pair.name).sample(PADDING, 5)
    padding = {f"zz_other_{number}.py": text.encode() for number, text in enumerate(chosen)}
    alone = run(tmp_path, pair.input, target=pair.target)
    padded = run(tmp_path, padding, target=pair.target)
    assert [f for f in padded.findings if f.place.path not in padding] == list(alone.findings)


@each(5)
def test_a_summary_gives_what_the_call_itself_would(pair, tmp_path, monkeypatch):
    def findings(least_depth):
        monkeypatch.setattr(summaries, "_LEAST_DEPTH", least_depth)
        return run(tmp_path, pair.input, target=pair.target).findings

    monkeypatch.setattr(summaries, "has_many_frames", lambda function, call: True)
    assert findings(1) == findings(1000)


def backwards(rule):
    """The rule, after questions about each file have been asked from its end to its start."""

    def starts_in(project):
        for module in project.modules(reversed(project.paths)):
            for function in reversed(module.all(ast.FunctionDef)):
                project.solver.answer(lambda function=function: callers(function))
            for statement in reversed(module.all(ast.Assign)):
                for question in (widths, dtype_of, uses):
                    project.solver.answer(lambda q=question, s=statement: q(s.value))
        return rule.starts_in(project) if rule.starts_in else project.holding(rule.triggers)

    return replace(rule, starts_in=starts_in) if rule.fixes else rule


@each(2)
def test_the_order_of_questions_changes_nothing(pair, tmp_path):
    def change(rule):
        return backwards(rule) if rule.name in pair.rules else rule

    assert run(tmp_path, pair.input, change).findings == run(tmp_path, {}).findings


@pytest.mark.parametrize("pair", PLAIN, ids=lambda pair: pair.name)
def test_tiny_limits_add_no_safe_fix_and_are_never_silent(pair, tmp_path):
    draw = random.Random(pair.name).randint
    limits = Limits(values=draw(1, 3), uses=draw(1, 20), nesting=draw(0, 2), rounds=draw(0, 2))
    # One rule: where an earlier rule's fix is withheld, a later rule rightly finds more to do.
    select = (pair.folder.parent.name,)
    full = run(tmp_path, pair.input, select=select)
    tiny = run(tmp_path, {}, limits=limits, select=select)

    def safe(result):
        return {(f.rule, f.place) for f in result.findings if f.fix == "safe"}

    assert safe(tiny) <= safe(full)
    stopped = [entry for entry in tiny.skipped if "stopped short" in entry.reason]
    assert stopped or tiny.findings == full.findings


@each(3)
def test_answers_that_outlive_an_edit_change_nothing(pair, tmp_path, monkeypatch):
    kept = run(tmp_path, pair.input, target=pair.target)
    invalidate = Solver.invalidate
    monkeypatch.setattr(Solver, "invalidate", lambda solver, _changed: invalidate(solver, -1))
    cleared = run(tmp_path, {}, target=pair.target)
    assert (kept.findings, kept.skipped) == (cleared.findings, cleared.skipped)


def test_an_edit_invalidates_only_the_answers_that_it_touches():
    files = {"main.py": "import a, b\na.f(1)\n", "a.py": "def f(x): pass\n", "b.py": "y = 1\n"}
    repository = Repository(Overlay(workspace(files)), Settings())
    (function,) = repository.module("a.py").all(ast.FunctionDef)

    def edit(path, text):
        edits = [Edit(path, len(files[path]), len(files[path]), text)]
        repository.overlay.commit(edits, {path: repository.overlay.edited(path, edits)})
        repository.refresh(edits)

    found = callers(function)
    edit("b.py", "z = 2\n")
    assert callers(function) is found
    edit("main.py", "a.f(2)\n")
    assert len(callers(function)) == 2


HEAD = "import numpy as np\nimport torch\n"


def test_a_fix_that_rests_on_a_cut_off_is_unsafe_and_says_why():
    choices = " if c else ".join(f"np.{dtype}" for dtype in ("float64", "double", "uint32"))
    source = f"{HEAD}a = np.ones(4) * np.ones(4, {choices})\n"
    source += "torch.nn.Linear(4, 1)(torch.from_numpy(a))\n"
    rules = api.choose_rules(Settings(("from-numpy",)))
    assert [f.fix for f in engine.run(workspace(source), rules, Settings()).findings] == ["safe"]
    result = engine.run(workspace(source), rules, Settings(), limits=Limits(values=2))
    (finding,) = result.findings
    assert (finding.fix, result.files) == ("unsafe", {})
    assert "stopped short at main.py:3: this can have more than 2 values" in finding.message
    assert [entry.rule for entry in result.skipped] == ["from-numpy"]


def test_a_cut_off_that_leaves_no_finding_is_listed_and_the_run_is_incomplete(tmp_path):
    choices = "".join(f"if c == {n}:\n    make = library.f{n}\n" for n in range(300))
    source = f"{HEAD}import library\n{choices}torch.zeros(3, 3).gather(1, make())\n"
    run = api.analyse([write_tree(tmp_path, {"main.py": source.encode()})])
    assert (run.result.findings, run.is_complete) == ((), False)
    assert "scatter-rank stopped short at line 604" in run.result.skipped[0].reason


def test_any_number_of_tensors_are_one_value():
    choices = "".join(f"if c == {n}:\n    index = torch.arange({n})\n" for n in range(300))
    result = migrate(f"{HEAD}{choices}torch.zeros(3, 3).gather(1, index)\n", "scatter-rank")
    assert ([finding.fix for finding in result.findings], result.skipped) == (["safe"], ())


def test_a_float64_program_is_left_alone_in_a_large_repository():
    files = {
        "config.py": "import torch\nDTYPE = torch.float64\n",
        "main.py": f"{HEAD}from config import DTYPE\nmodel = torch.nn.Linear(4, 1)\n"
        "model.to(DTYPE)\nmodel(torch.from_numpy(np.random.rand(4)))\n",
    }
    files |= {f"other{n}.py": f"text = '{'words ' * 50_000}'\n" for n in range(8)}
    assert migrate(files).findings == ()


@pytest.mark.parametrize("count", [3, 700, 850])
def test_a_helper_that_also_converts_labels_is_not_cast(count):
    calls = "".join(f"model(convert(np.random.rand({n}, 4)))\n" for n in range(count))
    source = (
        f"{HEAD}def convert(array):\n    return torch.from_numpy(array)\n"
        f"model = torch.nn.Linear(4, 3)\n{calls}"
        "torch.nn.functional.cross_entropy(scores, convert(np.load('labels.npy')))\n"
    )
    result = migrate(source, "from-numpy")
    assert result.findings
    assert not any(finding.place.line == 4 and finding.applied for finding in result.findings)


@pytest.mark.parametrize("count", [40, 41, 150])
def test_every_subclass_of_a_base_is_pinned(count):
    body = "    def __init__(self):\n        super().__init__()\n"
    body += "        self.head = keras.layers.Dense(1)\n"
    body += "    def call(self, x):\n        return self.head(x)\n"
    files = {
        "base.py": "import keras\nclass Base(keras.Model):\n    pass\n",
        "main.py": "import keras\nfrom base import Base\n"
        + "".join(f"class Model{n}(Base):\n{body}" for n in range(count)),
    }
    assert after(migrate(files, "pin-output")).count('dtype="float32"') == count


def models_with_one_base(count):
    base = "class Base(keras.Model):\n    def project(self, x):\n        return self.head(x)\n"
    body = "    def __init__(self):\n        super().__init__()\n"
    body += "        self.head = keras.layers.Dense(1)\n"
    body += "    def call(self, x):\n        return self.project(x)\n"
    return f"import keras\n{base}" + "".join(f"class Model{n}(Base):\n{body}" for n in range(count))


def test_the_flow_through_a_shared_base_class_is_linear(monkeypatch):
    pushed = []
    push = Flow.push
    monkeypatch.setattr(Flow, "push", lambda flow, use: (pushed.append(use), push(flow, use)))

    def steps(count):
        pushed.clear()
        pinned = after(migrate(models_with_one_base(count), "pin-output"))
        assert pinned.count('dtype="float32"') == count
        return len(pushed)

    assert steps(50) <= 10 * steps(5)


@pytest.mark.parametrize("steps", [80, 400])
def test_a_head_is_found_behind_any_number_of_steps(steps):
    source = "import keras\ninputs = keras.Input((4,))\nx = keras.layers.Dense(1)(inputs)\n"
    source += "x = x * 0.5\n" * steps + "model = keras.Model(inputs, x)\n"
    assert 'Dense(1, dtype="float32")' in after(migrate(source, "pin-output"))


def test_a_cycle_is_solved_and_not_cut():
    source = f"""{HEAD}a = b = np.ones(4, np.float32)
for step in steps:
    tensor = torch.from_numpy(a)
    a = b * 2
    b = a + np.zeros(4)
torch.nn.Linear(4, 1)(tensor)
"""
    result = migrate(source, "from-numpy")
    assert result.skipped == ()
    assert [(f.fix, f.message[:7]) for f in result.findings] == [("safe", "float64")]


def test_an_import_by_name_joins_the_modules_that_it_may_load():
    files = {
        "main.py": "import importlib\nimport torch\ntorch.set_default_dtype(torch.float64)\n"
        "importlib.import_module(f'tasks.{name}').run()\n",
        "tasks/fit.py": f"{HEAD}torch.nn.Linear(4, 1)(torch.from_numpy(np.random.rand(4)))\n",
    }
    assert migrate(files, "from-numpy").findings == ()
    assert migrate(files | {"main.py": "import torch\n"}, "from-numpy").findings


def wrappers(depth, body, arguments):
    """`f0` has the body, and each later function calls the one before."""
    source = f"def f0({arguments}):\n    return {body}\n"
    calls = (f"def f{n + 1}({arguments}):\n    return f{n}({arguments})\n" for n in range(depth))
    return source + "".join(calls)


@pytest.mark.parametrize("depth", [3, 4, 30])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_builder_of_hidden_layers_is_not_pinned_at_any_depth(depth, is_shared):
    source = "import keras\n" + wrappers(depth, "keras.layers.Dense(units)(x)", "x, units")
    source += "".join(f"alias{n} = f{n}\n" for n in range(depth) if is_shared)
    source += "inputs = keras.Input((4,))\n"
    source += f"model = keras.Model(inputs, f{depth}(f{depth}(inputs, 8), 1))\n"
    (finding,) = migrate(source, "pin-output").findings
    assert finding.fix != "safe"


@pytest.mark.parametrize("depth", [3, 4, 30])
@pytest.mark.parametrize("is_shared", [False, True])
def test_another_call_of_a_helper_is_no_reason_to_narrow(depth, is_shared):
    source = HEAD + wrappers(depth, "x", "x")
    source += "".join(f"alias{n} = f{n}\n" for n in range(depth) if is_shared)
    source += f"torch.nn.Linear(4, 1)(f{depth}(torch.rand(4)))\n"
    source += f"print(f{depth}(torch.arange(4).double()))\n"
    assert migrate(source, "stray-float64").files == {}


def gathers(helpers, helper):
    """A helper hands on a good index, and then one whose rank is too low."""
    return (
        f"{HEAD}{helpers}good = {helper}(torch.zeros(3, 3).long())\n"
        f"bad = {helper}(torch.zeros(3).long())\n"
        "torch.zeros(3, 3).gather(1, good)\ntorch.zeros(3, 3).gather(1, bad)\n"
    )


def aliased(depth):
    return wrappers(depth, "x + 0", "x") + "".join(f"alias{n} = f{n}\n" for n in range(depth))


def diamonds(depth, body, step):
    """Each function calls the one before twice, so `f` leads to 2**depth chains of calls."""
    steps = (f"def f{n + 1}(x):\n    return {step.format(f'f{n}')}\n" for n in range(depth))
    return f"def f0(x):\n    return {body}\n{''.join(steps)}f = f{depth}\n"


CHOICES = "".join(f"def g{n}(x):\n    return x + {n}\n" for n in range(8))


@pytest.mark.parametrize(
    "helpers",
    [
        aliased(30) + "f = f30\n",
        aliased(30).replace("(x)\n", "(x).clone()\n") + "f = f30\n",
        diamonds(30, "x + 0", "{0}({0}(x))"),
        diamonds(30, "x", "{0}({0}(x))"),
        diamonds(30, "x.clone()", "{0}(x) + {0}(x + 1)"),
        diamonds(30, "x.clone()", "{0}(x) if more() else {0}(x + 1)"),
        f"{CHOICES}def f(x):\n    return [g0, g1, g2, g3, g4, g5, g6, g7][choice](x)\n",
        "def f(x, n=3):\n    return f(x + 1, n - 1) if n else x\n",
        "def f(x, n=3):\n    return f(x, n - 1) + f(x, n - 2) if n > 1 else x\n",
    ],
    ids=[
        "wrappers",
        "nested",
        "composed",
        "identity",
        "sum",
        "choice",
        "many callees",
        "recursion",
        "double recursion",
    ],
)
def test_another_call_of_a_helper_hides_no_finding(helpers):
    source = gathers(helpers, "f")
    result = migrate(source, "scatter-rank")
    assert [(f.place.line, f.fix) for f in result.findings] == [(source.count("\n"), "safe")]
    assert result.skipped == ()


@pytest.mark.parametrize(
    "helpers",
    [
        diamonds(130, "x + 0", "{0}({0}(x))"),
        "def f(x):\n    return g(x) if more() else x\ndef g(x):\n    return f(x + 1)\n",
    ],
    ids=["too deep", "indirect recursion"],
)
def test_calls_that_are_not_told_apart_are_listed(helpers):
    result = migrate(gathers(helpers, "f"), "scatter-rank")
    assert [entry.rule for entry in result.skipped] == ["scatter-rank"]


FLAGGED = "def f(x, flat=False):\n    if flat:\n        x = x.flatten()\n    return x\n"
SETTINGS = "class Settings:\n    def __init__(self):\n        self.flat = False\n"


@pytest.mark.parametrize(
    ("setup", "arguments", "ranks"),
    [
        ("", "", {2}),
        ("", ", True", {1, 2}),
        ("OFF = False\n", ", flat=OFF", {2}),
        ("options = {}\noptions['flat'] = True\n", ", **options", {1, 2}),
        (f"{SETTINGS}settings = Settings()\nsettings.flat = True\n", ", settings.flat", {1, 2}),
    ],
)
def test_only_a_literal_flag_turns_a_branch_off(setup, arguments, ranks):
    source = f"{HEAD}{FLAGGED}{setup}f(torch.zeros(3, 3){arguments})\n"
    call = Repository(Overlay(workspace(source)), Settings()).module("main.py").tree.body[-1].value
    assert {rank_of(site.node, site.frame) for site in origin(call)} == ranks


def test_a_recursion_is_followed_through_every_level():
    helper = "def f(a, b, c, d):\n    return f(b, c, d, a) if more() else a\n"
    flat, square = "torch.zeros(3).long()", "torch.zeros(3, 3).long()"
    for last, count in ((flat, 1), (square, 0)):
        gather = f"torch.zeros(3, 3).gather(1, f({flat}, {flat}, {flat}, {last}))\n"
        assert len(migrate(HEAD + helper + gather, "scatter-rank").findings) == count


@pytest.mark.parametrize("rule", ["pin-input", "layer-dtype"])
def test_a_layer_with_very_many_helpers_is_listed(rule):
    source = "import keras\n" + "".join(
        f"def f{n}(x):\n    return x - {n}.0 / 999\n" for n in range(5)
    )
    source += "class Shift(keras.layers.Layer):\n    def call(self, x):\n"
    source += "        return f0(x), f1(x), f2(x), f3(x), f4(x)\nShift()\n"
    rules = api.choose_rules(Settings((rule,)))
    for most, count in ((3, 1), (5, 0)):
        result = engine.run(workspace(source), rules, Settings(), limits=Limits(helpers=most))
        assert len(result.skipped) == count


def test_a_helper_checked_alone_is_still_reached_from_a_layer(tmp_path):
    files = {
        "helper.py": b"import tensorflow as tf\ndef shift(x):\n    return x + tf.ones(3)\n",
        "layer.py": b"import keras\nfrom helper import shift\nclass Shift(keras.layers.Layer):\n"
        b"    def call(self, x):\n        return shift(x)\n",
    }
    (write_tree(tmp_path, files) / ".git").mkdir()
    (finding,) = api.analyse([tmp_path / "helper.py"]).result.findings
    assert (finding.rule, finding.place.path) == ("layer-dtype", "helper.py")


def test_a_recursive_generator_is_followed():
    helper = "def walk(x):\n    yield x\n    if more():\n        yield from walk(x + 1)\n"
    loop = "for index in walk(torch.zeros(3).long()):\n    torch.zeros(3, 3).gather(1, index)\n"
    result = migrate(HEAD + helper + loop, "scatter-rank")
    assert ([f.fix for f in result.findings], result.skipped) == (["safe"], ())


def test_a_recursive_helper_over_containers_meets_no_limit():
    source = f"""{HEAD}def move(x):
    return [move(item) for item in x] if isinstance(x, list) else x.cuda()
torch.nn.Linear(4, 1)(move(torch.from_numpy(np.random.rand(4))))
"""
    result = migrate(source, "from-numpy")
    assert (result.skipped, [finding.fix for finding in result.findings]) == ((), ["safe"])


NARROWED = f"{HEAD}torch.nn.Linear(4, 1)(torch.from_numpy(np.random.rand(4)))\n"
DOUBLE = "import torch\ntorch.set_default_dtype(torch.float64)\n"


@pytest.mark.parametrize(
    ("statement", "is_joined"),
    [
        ("from tasks import (\n    other,  # forward (train)\n    fit,\n)", True),
        ("from tasks \\\n    import fit", True),
        ("if ready: import tasks.fit", True),
        ('"""To use it:\n\nimport tasks.fit\n"""', False),
        ("# see also: import tasks.fit", False),
    ],
)
def test_imports_are_read_from_code_alone(statement, is_joined):
    files = {"main.py": f"{DOUBLE}{statement}\n", "tasks/fit.py": NARROWED}
    assert bool(migrate(files, "from-numpy").findings) != is_joined


@pytest.mark.parametrize("twin", ["zz/setup_dtype.py", "setup_dtype/a.py", "lib/__init__.py"])
def test_a_namesake_hides_no_module_that_is_put_on_the_path(twin):
    main = f"import sys\nsys.path.insert(0, '../lib')\nimport setup_dtype\n{NARROWED}"
    files = {"app/main.py": main, "lib/setup_dtype.py": DOUBLE, twin: "x = 1\n"}
    assert migrate(files, "from-numpy").findings == ()


def test_a_generic_base_is_a_base():
    source = """
        import keras
        class Base(keras.Model):
            pass
        class Regressor(Base[int]):
            def __init__(self):
                super().__init__()
                self.head = keras.layers.Dense(1)
            def call(self, x):
                return self.head(x)
    """
    assert 'Dense(1, dtype="float32")' in after(migrate(source, "pin-output"))
