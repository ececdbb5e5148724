"""What was written against the released version, 7b55140, or stored by it, still works.

`released/` is never brought up to date. It holds that version's example plug-ins, and what it made
of the repository in `repository.fast-export`: the branch in there, the JSON of `check` and `verify`
(less its interpreter's path and a traceback), a dtype record, and a pull request's marker.
"""

import importlib
import inspect
import json
import re
import shutil
from pathlib import Path

import pytest
from bot_project import projects, serve
from forge_fakes import Pull
from repositories import ampfix, commit, git, plain_environment, write  # noqa: F401
from verify_support import need

from ampfix import __version__, api
from ampfix.git.commits import read_commits
from ampfix.git.repository import Repository
from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.settings import Settings

RELEASED = Path(__file__).with_name("released")
CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"
BRANCH = "ampfix/mixed-precision"
DOCUMENTED = {
    "api": "load_settings load_plugins built_in_rules choose_rules analyse migrate Run",
    "errors": "AmpfixError",
    "rule": "Fix Proposal Rule",
    "edits": """wrap append replace unwrap rename set_keyword insert_first_argument remove_argument
        insert_before insert_after prepend_to_body move remove enclose
        spell quoted caster fresh_name""",
    "analysis.syntax.module": "Module",
    "analysis.project": "Project",
    "analysis.syntax.nodes": "argument",
    "analysis.values.origins": "origin api",
    "analysis.values.calls": "library_calls targets callers",
    "analysis.values.flow": "uses Flow",
    "analysis.tensors.dtypes": "dtype_of",
    "analysis.tensors.ranks": "rank_of",
    "analysis.programs": "Programs",
    "analysis.frameworks.versions": "requirements",
    "analysis.frameworks.torch.roles": "Roles",
    "analysis.frameworks.torch.narrowing": "judge",
    "analysis.frameworks.torch.widths": "widths",
    "analysis.tensors.keras.graph": "outputs",
    "analysis.frameworks.keras.models": "model_uses",
    "analysis.frameworks.keras.precision": "precision",
}


def stored(name):
    return json.loads((RELEASED / name).read_bytes())


def keys(value, above=()):
    """The way to every key of a JSON document, whichever item of a list holds it."""
    if isinstance(value, list):
        return {way for item in value for way in keys(item, above)}
    if isinstance(value, dict):
        return {way for k, v in value.items() for way in {(*above, k), *keys(v, (*above, k))}}
    return set()


def fixes(run):
    return {(f.rule, f.place.path) for f in run.result.findings if f.applied}


@pytest.fixture
def folder(tmp_path):
    git(tmp_path, "init", "-qb", "main", "repo")
    history = (RELEASED / "repository.fast-export").read_bytes()
    git(tmp_path / "repo", "fast-import", "--quiet", stdin=history)
    git(tmp_path / "repo", "reset", "-q", "--hard")
    return tmp_path / "repo"


@pytest.mark.parametrize("module", DOCUMENTED)
def test_documented_names_import(module):
    imported = importlib.import_module(f"ampfix.{module}")
    assert [n for n in DOCUMENTED[module].split() if not callable(getattr(imported, n, 0))] == []


def test_documented_queries_answer_a_plugin(tmp_path):
    from ampfix.analysis.frameworks import versions
    from ampfix.analysis.tensors import dtypes, ranks
    from ampfix.analysis.values import calls, flow, origins

    answers = {}

    def check(project, module):
        [(call, name)] = calls.library_calls(module, "torch.from_numpy")
        [array] = call.args
        [frame] = calls.targets(array, None)
        answers.update(
            api=(name, origins.api(call)),
            origin=len(origins.origin(array, None)),
            callers=[caller.call for caller in calls.callers(frame.function)] == [array],
            dtype=[fact.dtype for fact in dtypes.dtype_of(array)],
            rank=ranks.rank_of(array),
            uses=bool(flow.uses(call)),
            requirements=len(versions.requirements(project, "torch")),
        )
        return ()

    code = (
        "import numpy as np\nimport torch\n"
        "def load():\n    return np.zeros((2, 3))\n"
        "print(torch.from_numpy(load()))\n"
    )
    write(tmp_path, {"a.py": code, "requirements.txt": "torch==2.4.0\n"})
    rule = Rule("ask", "Ask.", check, triggers=["from_numpy"])
    run = api.analyse([tmp_path], Settings(("ask",)), plugins=[rule])
    assert run.result.skipped == ()
    assert answers == {
        "api": ("torch.from_numpy", "torch.from_numpy"),
        "origin": 1,
        "callers": True,
        "dtype": ["float64"],
        "rank": 2,
        "uses": True,
        "requirements": 1,
    }


def test_the_example_plugins_after_the_changelogs_upgrade_step(tmp_path, tmp_path_factory):
    pytest.importorskip("bowler")
    imports = "from torch.utils.data import DataLoader\n"
    call = "model.fit_generator(DataLoader(np.float(1)))\n"
    write(tmp_path, {"a.py": f"import numpy as np\n{imports}{call}"})
    upgraded = tmp_path_factory.mktemp("plugins")
    for file in (RELEASED / "plugins").glob("*.py"):
        text = file.read_text()
        for old, new in re.findall(r"\| `([\w.]+)` \| `([\w.]+)`", CHANGELOG.read_text()):
            text = text.replace(f"ampfix.analysis.{old} ", f"ampfix.analysis.{new} ")
        (upgraded / file.name).write_text(text)
    plugins = api.load_plugins(sorted(upgraded.iterdir()))
    api.analyse([tmp_path], plugins=plugins).write()
    expected = f"{imports}model.fit(DataLoader(float(1), pin_memory=True))\n"
    assert (tmp_path / "a.py").read_text() == expected


def test_a_rule_takes_its_arguments_by_name_and_in_order(tmp_path):
    def check(project, module):
        yield Proposal(at=Site(module.source.path, 0), message="start", fix=None, evidence=())

    arguments = {
        "name": "mine",
        "doc": "Do it.\n\nBecause.",
        "check": check,
        "triggers": ["absent"],
        "starts_in": lambda project: ["a.py"],
        "survey": lambda project: [Proposal(Site("b.py", 0), "survey")],
        "crosses_files": True,
        "fixes": False,
        "default": True,
    }
    write(tmp_path, {"a.py": "a = 1\n", "b.py": "b = 1\n"})
    for rule in (Rule(**arguments), Rule(*arguments.values())):
        findings = api.analyse([tmp_path], Settings(("mine",)), plugins=[rule]).result.findings
        assert [(f.place.path, f.message) for f in findings] == [
            ("a.py", "start"),
            ("b.py", "survey"),
        ]
        assert (rule.summary, rule.why, rule.fixes) == ("Do it", "Because.", False)
    fix = Fix.of([], safe=False, changes_float32=True)
    assert (fix.edits, fix.level, fix.changes_float32) == ((), "unsafe", True)


def test_the_changelog_begins_with_this_version():
    assert re.findall(r"(?m)^## (.+)", CHANGELOG.read_text())[0] == __version__


def test_the_api_takes_its_arguments():
    running = ["paths", "settings", "plugins", "observed", "review", "progress"]
    options = ["paths", "select", "ignore", "exclude", "unsafe", "enable", "target"]
    for function, names in [
        (api.analyse, running),
        (api.migrate, [*running, "branch"]),
        (api.load_settings, options),
        (api.choose_rules, ["settings", "plugins"]),
        (api.load_plugins, ["files"]),
    ]:
        assert set(names) <= set(inspect.signature(function).parameters)


def test_check_gives_the_same_json_keys(folder):
    old, new = stored("check.json"), json.loads(ampfix(folder, "check", "--format", "json").stdout)
    assert keys(old) - keys(new) == set()
    for key in ("version", "skipped", "passed_over", "ready"):
        assert new[key] == old[key]

    def sites(report):
        return [
            [f[k] for k in ("rule", "path", "line", "column", "fix")] for f in report["findings"]
        ]

    # Nothing shows that load.py reads floats, so its unsafe fixes are no longer offered.
    assert sites(new) == [site for site in sites(old) if site[1] != "load.py"]


@pytest.mark.frameworks
def test_verify_gives_the_same_json_keys(folder):
    need("torch")
    done = ampfix(folder, "verify", "--steps", "2", "--format", "json", "--", "train.py")
    old, new = stored("verify.json"), json.loads(done.stdout)
    assert keys(old) - keys(new) == set()
    assert (new["version"], new["ok"]) == (old["version"], old["ok"])
    runs = {run["name"]: run["status"] for run in new["runs"]}
    assert runs.items() >= {run["name"]: run["status"] for run in old["runs"]}.items()


def test_a_configuration(folder):
    shutil.copy(RELEASED / "configuration.toml", folder / "ampfix.toml")
    assert api.load_settings([folder]) == Settings(
        select=("from-numpy", "pin-output", "dataset-float"),
        ignore=("dataset-float",),
        exclude=("model.py",),
        unsafe=True,
        enable="bfloat16",
        target={"keras": "3", "torch": "2.4"},
    )
    assert fixes(api.analyse([folder])) == {
        ("from-numpy", "train.py"),
        ("enable-amp", "train.py"),
    }


def test_a_dtype_record_settles_the_same_fixes(folder):
    run = api.analyse([folder], observed=RELEASED / "dtypes.json")
    assert run.warnings == ()
    settled = fixes(run) - fixes(api.analyse([folder]))
    assert settled == {("dataset-float", "load.py"), ("from-numpy", "load.py")}


def test_a_branch_is_still_known_by_its_trailers(folder):
    commits = read_commits(Repository(folder), git(folder, "rev-list", f"main..{BRANCH}").split())
    assert [made.base for made in commits] == [git(folder, "rev-parse", "main")] * 2
    head = commit(folder, {"notes.txt": "The base moves."})
    branch = api.migrate([folder]).branch
    assert (branch.state, branch.base) == ("rebuilt", head)


@pytest.fixture
def new_project(monkeypatch, tmp_path, tmp_path_factory):
    for forge in serve("gitlab", tmp_path_factory.mktemp("forge")):
        yield from projects(forge, monkeypatch, tmp_path)


def test_what_a_marker_declined_stays_declined(folder, new_project):
    project = new_project({file.name: file.read_text() for file in folder.glob("*.py")})
    body = (RELEASED / "marker.txt").read_text()
    project.forge.projects[project.name].append(Pull(1, BRANCH, "main", "", body, state="closed"))
    assert project.outcome() == "declined"
    project.commit({"more.py": (folder / "model.py").read_text()})
    assert (project.outcome(), project.changed()) == ("opened", ["more.py"])
