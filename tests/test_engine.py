"""The engine, driven by small rules of its own."""

import ast

import pytest
from support import after, migrate, workspace

from ampfix import edits, engine
from ampfix.analysis.syntax.nodes import parent
from ampfix.rule import Fix, Proposal, Rule
from ampfix.settings import Observations, Settings
from ampfix.sources.source import Source

CONVERSION = """
    import numpy as np
    import torch
    {above}
    x = torch.from_numpy(
        np.zeros(3)  {beside}
    )
    y = torch.from_numpy(np.ones(3))
    torch.nn.Linear(3, 1)(x + y)
"""


def on_calls(name, propose):
    """A rule that proposes something for each call of the function `name`."""

    def check(project, module):
        return [propose(c) for c in module.all(ast.Call) if getattr(c.func, "id", "") == name]

    return Rule(f"on-{name}", "Summary.\n\nWhy.", check, triggers=(name,))


def run(files, *rules, **options):
    return engine.run(workspace(files), rules, Settings(), **options)


def edit(verb, *args):
    return lambda call: Proposal(call, "found", Fix.of(verb(call, *args)))


def test_places_refer_to_the_text_before_any_edit():
    above = on_calls("f", lambda c: Proposal(c, "", Fix.of(edits.insert_before(c.up, ["a = 1"]))))
    result = run(
        "f(0); g('é', h())\n",
        above,
        on_calls("g", edit(edits.wrap, "k(", ")")),
        on_calls("h", edit(edits.append, ".z")),
    )
    assert after(result) == "a = 1\nf(0); k(g('é', h().z))\n"
    assert [(f.place.line, f.place.column) for f in result.findings] == [(1, 1), (1, 7), (1, 14)]
    assert [change.rule for change in result.change_sets] == ["on-f", "on-g", "on-h"]


def test_an_overlapping_fix_is_made_in_a_further_pass():
    def rename(call):
        rest = ast.unparse(call).removeprefix("f")
        return Proposal(
            call,
            "",
            Fix.of(edits.replace(call.func, "g"))
            if "f" not in rest
            else Fix.of(edits.replace(call.args[0].func, "f "), edits.replace(call.func, "g")),
        )

    result = run("f(f(1))\n", on_calls("f", rename))
    assert after(result) == "g(g (1))\n"
    assert all(finding.applied for finding in result.findings)


def test_a_fix_that_does_not_compile_becomes_a_report_and_the_others_go_on():
    def propose(call):
        return Proposal(call, "Found.", Fix.of(edits.wrap(call.args[0], "", ", a=1")))

    result = run("f(0, a=2)\nf(0)\n", on_calls("f", propose))
    assert after(result) == "f(0, a=2)\nf(0, a=1)\n"
    refused, made = result.findings
    assert (refused.fix, made.applied) == (None, True)
    assert "would not compile" in refused.message


def test_a_fault_in_one_rule_on_one_file_is_reported_and_the_rest_goes_on():
    def propose(call):
        return Proposal(call, "", Fix.of(edits.append(call.args[0], ".x")))

    result = run({"a.py": "f()\n", "b.py": "f(y)\n"}, on_calls("f", propose))
    assert list(result.files) == ["b.py"]
    ((path, rule, reason),) = [(s.path, s.rule, s.reason) for s in result.skipped]
    assert (path, rule) == ("a.py", "on-f")
    assert "IndexError" in reason


def test_a_broken_file_that_no_rule_needs_is_still_listed():
    result = run({"old.py": "print 'a'\n", "new.py": "x = 1\n"})
    assert [entry.path for entry in result.skipped] == ["old.py"]
    assert result.analysed == 1


@pytest.mark.parametrize(
    ("above", "beside", "lines"),
    [
        ("", "", [4, 7]),
        ("# ampfix: ignore[from-numpy]", "", [7]),
        ("", "# ampfix: ignore[pin-output, from-numpy]", [7]),
        ("", "# ampfix: ignore", [7]),
        ("", "# ampfix: ignore[pin-output]", [4, 7]),
        ("# ampfix: skip-file", "", []),
        ("'# ampfix: skip-file'", "", [4, 7]),
    ],
)
def test_ignore_comments(above, beside, lines):
    result = migrate(CONVERSION.format(above=above, beside=beside), "from-numpy")
    assert [finding.place.line for finding in result.findings] == lines


def test_coupled_pins_are_withheld_together():
    files = {
        "head.py": "import keras\ndef head(x):\n    return keras.layers.Dense(4)(x)\n",
        "main.py": """
            import keras
            from head import head
            x = keras.Input((3,))
            model = keras.Model(x, keras.layers.Reshape((2, 2))(head(x)))
        """,
    }
    assert list(migrate(files, "pin-output").files) == ["head.py", "main.py"]
    result = migrate(files, "pin-output", editable=["main.py"])
    assert not result.files
    assert [finding.fix for finding in result.findings] == [None]
    assert "head.py" in result.findings[0].message


@pytest.mark.parametrize(("seen", "levels"), [(None, []), ("float64", ["safe"]), ("int64", [])])
def test_an_observed_dtype_settles_a_conversion(seen, levels):
    source = (
        "import numpy, torch\n\ndef load(path):\n    return torch.from_numpy(numpy.load(path))\n"
    )
    observed = Observations({("main.py", 4, 12): frozenset([seen])} if seen else {})
    assert [f.fix for f in migrate(source, "from-numpy", observed=observed).findings] == levels


def clash_rule(name, trigger, fix, evidence=lambda module: ()):
    def check(project, module):
        for node in module.names.get(trigger, ()):
            yield Proposal(node, "It clashes.", fix(node), evidence(module))

    return Rule(name, "Summary.\n\nWhy.", check, triggers=(trigger,), severity="crash")


def test_a_fix_that_leaves_its_clash_is_not_safe():
    def half_a_fix(node):
        is_wrapped = isinstance(parent(node), ast.Call)
        return None if is_wrapped else Fix.of(edits.wrap(node, "cast(", ")"))

    result = engine.run(workspace("y = a\n"), [clash_rule("half", "a", half_a_fix)], Settings())
    assert result.files == {}
    (finding,) = result.findings
    assert finding.fix == "unsafe"
    assert "half still finds a clash at main.py:1 once it is made" in finding.message


def test_a_fix_that_brings_a_new_clash_is_not_safe_unless_that_is_mended():
    def cite_cause(module):
        return [(node, "this is the cause") for node in module.names["b"]]

    def run(mend):
        rules = [
            clash_rule("first", "a", lambda node: Fix.of(edits.replace(node, "b + c"))),
            clash_rule("second", "c", mend, cite_cause),
        ]
        return engine.run(workspace("y = a\n"), rules, Settings())

    assert [(f.rule, f.fix) for f in run(lambda node: None).findings] == [("first", "unsafe")]
    assert after(run(lambda node: Fix.of(edits.replace(node, "d")))) == "y = b + d\n"


def test_a_fix_does_not_change_another_line_that_is_ignored():
    def check(project, module):
        (a,), (b,) = module.names["a"], module.names["b"]
        yield Proposal(a, "Both.", Fix.of(edits.replace(a, "c"), edits.replace(b, "d")))

    rule = Rule("both", "Summary.\n\nWhy.", check, triggers=("a",))
    result = engine.run(workspace("x = a\ny = b  # ampfix: ignore\n"), [rule], Settings())
    assert (result.files, [finding.fix for finding in result.findings]) == ({}, [None])


def test_review_compiles_once_for_all_fixes_and_offers_none_that_fails(monkeypatch):
    def propose(call):
        return edit(edits.append, "(" if call.args else ".z")(call)

    compiled, offers = [], []
    check = Source.compile_error
    monkeypatch.setattr(Source, "compile_error", lambda s: compiled.append(s) or check(s))
    code = "f()\n" * 100 + "f(0)\n" + "f()\n" * 100
    result = run(code, on_calls("f", propose), review=lambda offer: offers.append(offer) or "yes")
    assert after(result) == code.replace("f()", "f().z")
    assert [f.place.line for f in result.remaining if "Not fixed" in f.message] == [101]
    assert len(offers) == 200
    assert len(compiled) < 40
    # An offer shows its own fix alone, also when it is read after the run.
    change = offers[1].files["main.py"]
    assert (change.before.decode(), change.after.decode()) == (code, f"f()\nf().z\n{code[8:]}")
