"""Plug-ins of each kind: the examples, what a file may define, and what happens when one fails."""

from pathlib import Path

import pytest
from repositories import MODEL, PINNED, ampfix, git, plain_environment, repository, write  # noqa: F401
from saved_forms import FILES, jupyter

from ampfix import api
from ampfix.errors import AmpfixError
from ampfix.rule import Proposal, Rule, Site
from ampfix.settings import Settings

EXAMPLES = Path(__file__).parent.parent / "examples" / "plugins"

RENAME = '''\
import libcst as cst

class Rename(cst.CSTTransformer):
    """Rename old to new."""

    def leave_Name(self, original, updated):
        return updated.with_changes(value="new") if updated.value == "old" else updated
'''
CODEMOD = """\
from libcst.codemod import SkipFile, VisitorBasedCodemodCommand
from libcst.codemod.visitors import AddImportsVisitor

class AddMath(VisitorBasedCodemodCommand):
    DESCRIPTION = "Import math where it is used."

    def visit_Name(self, node):
        if self.context.full_module_name == "pkg.frozen":
            raise SkipFile("frozen")
        if node.value == "math":
            AddImportsVisitor.add_needed_import(self.context, "math")
"""
BOWLER = "from bowler import Query\nquery = Query().select_var('old').rename('new')\n"


@pytest.fixture
def apply(tmp_path):
    """Runs a plug-in, given as a path or as text, alone; gives the changed files and the result."""

    def run(plugin, files):
        if isinstance(plugin, str):
            plugin = write(tmp_path, {"team.py": plugin}) / "team.py"
        rules = api.load_plugins([plugin])
        settings = Settings(select=tuple(rule.name for rule in rules))
        result = api.analyse([write(tmp_path / "repo", files)], settings, plugins=rules).result
        return {path: change.after for path, change in result.files.items()}, result

    return run


@pytest.mark.parametrize(
    ("example", "before", "after"),
    [
        (
            "pin_memory",
            "from torch.utils import data as d\nd.DataLoader(a)\nd.DataLoader(a, **options)\n",
            "from torch.utils import data as d\nd.DataLoader(a, pin_memory=True)\n"
            "d.DataLoader(a, **options)\n",
        ),
        (
            "numpy_aliases",
            "import numpy as n\nx = a.astype(n.float), n.float32, other.float\n",
            "import numpy as n\nx = a.astype(float), n.float32, other.float\n",
        ),
        (
            "fit_generator",
            "m.fit_generator(batches)  # go\nm.fit_generator(generator=batches)\n",
            "m.fit(batches)  # go\nm.fit_generator(generator=batches)\n",
        ),
    ],
)
def test_the_examples_work(apply, example, before, after):
    changed, result = apply(EXAMPLES / f"{example}.py", {"a.py": before, "done.py": after})
    assert changed == {"a.py": after.encode()}
    assert [change_set.rule for change_set in result.change_sets] == [example.replace("_", "-")]
    assert result.change_sets[0].why
    assert not result.skipped


@pytest.mark.parametrize("plugin", [RENAME, BOWLER], ids=["libcst", "bowler"])
def test_only_the_real_changes_are_made_in_every_saved_form(apply, plugin):
    # LibCST would print `except E :` without its space.
    text = "try:\n    s = 'é'; f(old)\nexcept E :\n    pass\nx = old\n"
    forms = {f"{name}.py": form for name, form in FILES.items() if name != "newer-syntax"}
    forms["n.ipynb"] = lambda code: jupyter("!ls old", f"%%time\n{code}")
    changed, result = apply(plugin, {path: form(text) for path, form in forms.items()})
    assert changed == {path: form(text.replace("old", "new")) for path, form in forms.items()}
    places = [(f.place.line, f.place.column) for f in result.findings if f.place.path == "plain.py"]
    assert places == [(2, 16), (5, 5)]


def test_a_codemod_gets_its_context_and_its_imports(apply):
    text = "import os\nx = math.pi\n"
    notebook = jupyter("import os", "x = math.pi")
    changed, result = apply(CODEMOD, {"a.py": text, "pkg/frozen.py": text, "n.ipynb": notebook})
    assert changed == {
        "a.py": b"import os\nimport math\n\nx = math.pi\n",
        "n.ipynb": jupyter("import os\nimport math\n\n", "x = math.pi"),
    }
    assert result.change_sets[0].summary == "Import math where it is used"
    assert not result.skipped


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (RENAME + "class _Hidden(cst.CSTTransformer): pass\nAlias = Rename", ["rename"]),
        (RENAME + "class HTTPToHttps(Rename): pass", ["http-to-https"]),
        (RENAME + "old_to_new = Rename()", ["old-to-new"]),
        (RENAME + "class B(cst.CSTTransformer):\n def __init__(self, x): pass", ["rename"]),
        (RENAME + "class B(cst.CSTTransformer): pass\n__all__ = ['B']", ["b"]),
        (CODEMOD, ["add-math"]),
        (BOWLER + "second = Query().select_var('a').rename('b')", ["team", "second"]),
        ("from bowler import Query\nQUERIES = [Query(), Query()]", ["team-1", "team-2"]),
    ],
)
def test_what_a_file_offers(tmp_path, text, names):
    rules = api.load_plugins([write(tmp_path, {"team.py": text}) / "team.py"])
    assert [rule.name for rule in rules] == names


def test_a_bowler_script_that_writes_is_kept_off_the_disk(apply, tmp_path):
    victim = write(tmp_path, {"victim.py": "old = 1\n"}) / "victim.py"
    script = f"import bowler\nbowler.Query('{victim}').select_var('old').rename('new').write()\n"
    assert apply(script, {"a.py": "old = 1\n"})[0] == {"a.py": b"new = 1\n"}
    assert victim.read_text() == "old = 1\n"


def test_a_bowler_querys_file_matcher_is_honoured(apply):
    plugin = BOWLER.replace("Query()", "Query(filename_matcher=lambda name: 'a' in name)")
    assert list(apply(plugin, {"a.py": "old = 1\n", "b.py": "old = 1\n"})[0]) == ["a.py"]


@pytest.mark.parametrize(
    ("plugin", "bad", "reason"),
    [
        (BOWLER, "match old:\n    case 1: pass\n", "team: Bowler cannot parse"),
        (RENAME, "(old): int = 1\n", "rename: LibCST cannot parse line 1"),
        (RENAME, "x = old" + " or a" * 20_000, "rename: nested too deeply"),
        (RENAME + "    def visit_Pass(self, node): 1 / 0", "old\npass", "ZeroDivisionError"),
        (RENAME + "    def visit_Pass(self, node): raise SystemExit(3)", "pass", "tried to exit"),
    ],
    ids=["bowler-syntax", "libcst-syntax", "libcst-depth", "raises", "exits"],
)
def test_a_file_that_a_plugin_fails_on_is_named_and_the_rest_goes_on(apply, plugin, bad, reason):
    changed, result = apply(plugin, {"bad.py": bad, "good.py": "old = 1\n"})
    assert changed == {"good.py": b"new = 1\n"}
    [skipped] = result.skipped
    assert skipped.path == "bad.py"
    assert reason in skipped.reason


def test_a_rule_that_yields_nonsense_is_reported(apply):
    plugin = "from ampfix.rule import Rule\nRULE = Rule('odd', 'Odd.', lambda project, module: [1])"
    assert "odd: it must yield Proposal" in apply(plugin, {"a.py": ""})[1].skipped[0].reason


def test_output_that_does_not_compile_is_refused(apply):
    changed, result = apply(RENAME, {"a.py": "f(old=1, new=2)\n"})
    assert not changed
    assert "would not compile" in result.findings[0].message


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (None, "no such plug-in file"),
        ("x = 1", "defines no ampfix Rule"),
        ("x = 1\n1 / 0", "failed to load at line 2: ZeroDivisionError"),
        ("def f(:", "failed to load: SyntaxError"),
        ("raise SystemExit", "failed to load at line 1: SystemExit"),
        (RENAME.replace("class Rename", "class PinOutput"), "two rules are named 'pin-output'"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_gets_one_line(tmp_path, text, reason):
    write(tmp_path, {} if text is None else {"team.py": text})
    with pytest.raises(AmpfixError, match=reason):
        api.choose_rules(Settings(), api.load_plugins([tmp_path / "team.py"]))


def test_the_documented_use_of_the_api_works(tmp_path, monkeypatch, capsys):
    page = (EXAMPLES.parent.parent / "docs" / "plugins.md").read_text()
    example = page.rpartition("```python\n")[2].partition("```")[0]
    monkeypatch.chdir(write(tmp_path, {"src/model.py": MODEL}))
    exec(example, {})
    assert capsys.readouterr().out == "model.py:4 pin-output True\n"
    assert (tmp_path / "src/model.py").read_text() == PINNED


def test_a_rule_that_is_passed_to_the_api_is_treated_as_one_from_a_file(tmp_path, capsys):
    def check(project, module):
        print("looking")
        yield Proposal(Site(module.path, 0), "seen")

    write(tmp_path, {"a.py": "x = 1\n", "b.py": "y = 2\n"})
    run = api.analyse([tmp_path], plugins=[Rule("mine", "Look.", check)])
    assert [finding.place.path for finding in run.result.findings] == ["a.py", "b.py"]
    assert capsys.readouterr().out == ""


def test_each_plugin_is_a_commit_after_the_built_in_rules(tmp_path):
    noisy = RENAME + "    def visit_Module(self, node): print('visiting')\nprint('loading')\n"
    plugin = write(tmp_path, {"team.py": noisy}) / "team.py"
    folder = repository(tmp_path / "repo", {"a.py": MODEL + "model.fit_generator(old)\n"})
    options = ["--plugin", plugin, "--plugin", EXAMPLES / "fit_generator.py"]
    assert ampfix(folder, "migrate", *options).returncode == 0
    subjects = git(folder, "log", "--reverse", "--format=%s", "main..ampfix/mixed-precision")
    rules = [subject.partition(":")[0] for subject in subjects.splitlines()]
    assert rules == ["pin-output", "rename", "fit-generator"]
    git(folder, "apply", stdin=ampfix(folder, "diff", *options).patch)
    assert "model.fit(new)" in (folder / "a.py").read_text()
    assert git(folder, "diff", "ampfix/mixed-precision") == ""
    assert not (tmp_path / "__pycache__").exists()
