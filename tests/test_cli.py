"""The commands, run as a user runs them, with their output in a pipe."""

import json
import os
import subprocess
import sys

import pytest
from repositories import (
    CAST,
    DATA,
    MODEL,
    PINNED,
    UNKNOWN,
    ampfix,
    git,
    plain_environment,  # noqa: F401
    repository,
    state,
    write,
)
from saved_forms import FILES, NOTEBOOKS, jupyter

from ampfix import api
from ampfix.errors import AmpfixError
from ampfix.rule import Rule
from ampfix.settings import Settings

BRANCH = api.DEFAULT_BRANCH
PROJECT = {"model.py": MODEL, "src/data.py": DATA, "src/load.py": UNKNOWN, "old.py": "print 'a'\n"}


@pytest.fixture
def folder(tmp_path):
    return repository(tmp_path / "repo", PROJECT)


def test_check_lists_findings_with_evidence_and_a_summary(folder):
    done = ampfix(folder, "check")
    assert done.returncode == 1
    for text in (
        "model.py:4:44: pin-output [safe fix]\n",
        "src/load.py:4:7: from-numpy [unsafe fix]\n",
        "    src/data.py:5: ",
        "Can be fixed   2 in 2 files (1 pin-output, 1 from-numpy)\n",
        "With --unsafe  1 more (1 from-numpy)\n",
        "Skipped        old.py: looks like Python 2 (line 1)\n",
        "Hazards found: 2 fixes to make; 1 finding would remain (1 from-numpy); "
        "1 file was not analysed in full.\n",
        "Next: ampfix diff\n",
    ):
        assert text in done.stdout
    assert "\x1b" not in done.stdout


def test_json_paths_are_relative_to_the_current_folder(folder):
    write(folder, {"n.ipynb": jupyter("!ls", DATA), "vendor/x.py": DATA})
    done = ampfix(folder / "src", "check", "--format", "json", "..")
    report = json.loads(done.stdout)
    assert (done.returncode, report["version"], report["ready"]) == (1, 1, False)
    keys = ("rule", "path", "cell", "line", "column", "fix", "applied")
    assert [tuple(finding[key] for key in keys) for finding in report["findings"]] == [
        ("pin-output", "../model.py", None, 4, 44, "safe", True),
        ("from-numpy", "../n.ipynb", 2, 5, 5, "safe", True),
        ("from-numpy", "data.py", None, 5, 5, "safe", True),
        ("from-numpy", "load.py", None, 4, 7, "unsafe", False),
    ]
    assert report["findings"][2]["evidence"][0]["path"] == "data.py"
    assert "(data.py:" in report["findings"][2]["message"]
    assert "the model at ../model.py:4" in ampfix(folder / "src", "check", "..").stdout
    assert report["skipped"] == [{"path": "../old.py", "reason": "looks like Python 2 (line 1)"}]
    assert report["passed_over"] == [{"path": "../vendor/", "reason": "vendored"}]
    assert "Passed over    ../vendor/ (vendored)" in done.stderr


def test_the_formats_for_ci(folder):
    sarif = json.loads(ampfix(folder, "check", "--format", "sarif").stdout)
    assert len(sarif["runs"][0]["results"]) == 3
    assert "file=model.py,line=4" in ampfix(folder, "check", "--format", "github").stdout


@pytest.mark.parametrize(
    ("files", "options", "verdict"),
    [
        ({}, [], "No hazard was found."),
        ({"vendor/a.py": DATA}, [], "No hazard was found."),
        ({}, ["--ignore", "cast-loss"], "1 rule was not run (cast-loss)"),
        ({}, ["--select", "cast-loss"], "rules were not run"),
        ({}, ["a.py"], "1 file was excluded or outside the paths given"),
        ({"c.py": DATA}, ["--exclude", "c.py"], "1 file was excluded"),
        ({"n.ipynb": jupyter("def")}, [], "1 file was not analysed in full"),
    ],
)
def test_the_summary_names_what_was_not_checked(tmp_path, files, options, verdict):
    done = ampfix(write(tmp_path, {"a.py": PINNED, "b.py": CAST} | files), "check", *options)
    assert done.returncode == ("Skipped" in done.stdout)
    assert verdict in done.stdout
    assert ("No hazard was found." in done.stdout) == verdict.startswith("No hazard")
    assert "ampfix verify" in done.stdout and "ready" not in done.stdout.lower()


def test_an_empty_folder_is_not_called_ready(tmp_path):
    assert "no Python file or notebook to analyse" in ampfix(tmp_path, "check").stdout


def test_diff_is_a_patch_from_the_root_and_writes_nothing(folder):
    before = state(folder)
    done = ampfix(folder / "src", "diff", "--select", "from-numpy")
    assert (done.returncode, state(folder)) == (0, before)
    assert done.stderr.endswith("Next: ampfix migrate --select from-numpy\n")
    assert ampfix(folder / "src", "migrate", "--dry-run").patch == done.patch
    git(folder / "src", "apply", stdin=done.patch)
    assert git(folder, "diff", "--name-only") == "src/data.py"
    assert (folder / "src/data.py").read_text() == CAST


def test_outside_git_a_patch_applies_where_it_was_made(tmp_path):
    done = ampfix(write(tmp_path, PROJECT), "diff", "src")
    assert "Next: ampfix migrate --in-place src" in done.stderr
    git(tmp_path, "apply", stdin=done.patch)
    assert (tmp_path / "src/data.py").read_text() == CAST


def test_stat_gives_an_overview_by_rule_and_file(folder):
    assert ampfix(folder, "diff", "--stat", "--unsafe").stdout == (
        "pin-output: 1 fix\n"
        "  model.py    |    2 +-\n"
        "from-numpy: 2 fixes\n"
        "  src/data.py |    2 +-\n"
        "  src/load.py |    2 +-\n"
    )


@pytest.mark.parametrize("way", ["patch", "in-place", "branch"])
def test_every_saved_form_gets_the_same_fix(tmp_path, way):
    def forms(text):
        text = text.replace("net(", "s = 'é'; net(")
        head, _, tail = text.rstrip().partition("\n\n")
        files = {f"{name} é'.py": form(text) for name, form in FILES.items()}
        cells = f"%matplotlib inline\n{head}", f"%%time\n!ls\n{tail}"
        return files | {f"{name}.ipynb": form(*cells) for name, form in NOTEBOOKS.items()}

    repository(tmp_path, forms(DATA))
    if way == "patch":
        git(tmp_path, "apply", stdin=ampfix(tmp_path, "diff").patch)
    elif way == "in-place":
        ampfix(tmp_path, "migrate", "--in-place")
    else:
        ampfix(tmp_path, "migrate")
        git(tmp_path, "merge", "-q", BRANCH)
    assert {path: (tmp_path / path).read_bytes() for path in forms(CAST)} == forms(CAST)


def test_migrate_builds_a_branch_and_leaves_a_dirty_tree_alone(folder):
    before = state(write(folder, {"model.py": MODEL + "# mine\n", "new.py": DATA}))
    done = ampfix(folder, "migrate")
    assert (done.returncode, state(folder)) == (0, before)
    assert "warning: uncommitted changes were not migrated: model.py, new.py" in done.stderr
    assert f"Created the branch {BRANCH} with 2 commits" in done.stdout
    assert f"Next: git log -p HEAD..{BRANCH}" in done.stdout
    assert git(folder, "show", f"{BRANCH}:model.py") + "\n" == PINNED
    text = git(folder, "log", "-1", "--format=%B", BRANCH)
    assert text.startswith("from-numpy: ")
    assert "\n- src/data.py:5" in text
    assert "is up to date" in ampfix(folder, "migrate").stdout
    assert "Rebuilt" in ampfix(folder, "migrate", "--unsafe").stdout


def test_migrating_the_migrated_branch_finds_nothing_to_commit(folder):
    ampfix(folder, "migrate", "--branch", "amp")
    git(folder, "switch", "-q", "amp")
    done = ampfix(folder, "migrate", "--branch", "amp")
    assert done.returncode == 0
    assert "nothing to commit" in done.stdout


def test_in_place_needs_no_git_and_honours_configuration(tmp_path):
    write(tmp_path, PROJECT | {"ampfix.toml": 'unsafe = true\nexclude = ["model.py"]'})
    done = ampfix(tmp_path, "migrate", "--in-place")
    assert "Fixed          2 in 2 files, 1 unsafe (2 from-numpy)" in done.stdout
    assert (tmp_path / "model.py").read_text() == MODEL
    assert ".float()" in (tmp_path / "src/load.py").read_text()


def assert_one_line(done, reason):
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert line.startswith("error: ")
    assert reason in line


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("check nope", "no such file or folder: nope"),
        ("check --select pin-outptu", "unknown rule 'pin-outptu'; did you mean 'pin-output'?"),
        ("diff --ignore from_numpy", "did you mean 'from-numpy'?"),
        ("rules castloss", "did you mean 'cast-loss'?"),
        ("chek", "did you mean 'check'?"),
        ("check --format xml", "'xml' is not one of"),
        ("check --target keras", "NAME=VERSION"),
        ("check --observed nope.json", "nope.json"),
        ("migrate --in-place --branch b", "either"),
        ("migrate --branch main", "checked out"),
        ("migrate --branch a..b", "not a valid branch name"),
    ],
)
def test_bad_input_gets_one_line(folder, command, reason):
    assert_one_line(ampfix(folder, *command.split()), reason)
    assert git(folder, "branch") == "* main"


def test_migrate_says_what_git_lacks(tmp_path, monkeypatch):
    write(tmp_path, PROJECT)
    assert_one_line(ampfix(tmp_path, "migrate"), "not in a git repository; use --in-place")
    git(tmp_path, "init", "-q")
    assert_one_line(ampfix(tmp_path, "migrate"), "no commits yet")
    repository(tmp_path, {})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    assert_one_line(ampfix(tmp_path, "migrate"), "user.name and user.email")
    monkeypatch.setenv("PATH", "")
    assert_one_line(ampfix(tmp_path, "migrate"), "git is not installed")


def test_names_cannot_drive_the_terminal_and_any_locale_can_print_them(tmp_path, monkeypatch):
    write(tmp_path, {"\x1b[2J\n中.py": DATA, os.fsdecode(b"\xe9.py"): "print 1"})
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    output = ampfix(tmp_path, "check").stdout
    assert "\x1b[1m\\x1b[2J\\n\\u4e2d.py:5:5" in output
    assert "\\xe9.py: looks like Python 2" in output


@pytest.mark.parametrize("command", [["check"], ["diff", "--stat"], ["check", "--format=json"]])
def test_a_name_cannot_be_a_command_to_a_ci_runner(tmp_path, command):
    names = ["::warning::y.py", " ::error::y.py", "a##[error]y.py"]
    done = ampfix(write(tmp_path, dict.fromkeys(names, DATA)), *command)
    lines = (done.stdout + done.stderr).splitlines()
    assert [line for line in lines if line.strip().startswith("::") or "##[" in line] == []
    assert ":warning::y.py" in done.stdout
    if "--format=json" in command:
        assert {finding["path"] for finding in json.loads(done.stdout)["findings"]} == set(names)


def test_a_precision_and_a_version_are_taken_as_people_type_them(folder):
    options = ("--enable", "BF16", "--inference", "--target", "torch=2.4.0+cu121")
    typed = ampfix(folder, "diff", *options)
    assert (typed.returncode, "mixed_bfloat16" in typed.stdout) == (0, True)


def test_rules_lists_every_rule_and_explains_one(tmp_path):
    listing = ampfix(tmp_path, "rules").stdout
    for rule in api.built_in_rules():
        assert f"  {rule.name} " in listing
    page = ampfix(tmp_path, "rules", "pin-output").stdout
    assert 'dtype="float32"' in page.partition("After:")[2]


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        (["--help"], {"ampfix.api", "rich", "git", "libcst"}),
        (["diff", "--select", "from-numpy"], {"rich", "git", "libcst", "httpx", "pathspec"}),
        (["check"], {"rich", "git", "httpx", "pathspec", "rapidfuzz"}),
        (["check"], {"ampfix.codemods.enable_amp", "ampfix.engine.layout.ruff", "ampfix.verify"}),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(folder, command, unwanted):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    program = f"{report}; from ampfix.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-Pc", program, *command], cwd=folder, capture_output=True
    )
    imported = set(done.stdout.decode().splitlines()[-1].split())
    assert "ampfix.cli.main" in imported
    assert not imported & unwanted


def test_the_users_modules_are_not_imported_in_place_of_ours(tmp_path):
    write(tmp_path, dict.fromkeys(["click.py", "difflib.py", "json.py"], "raise SystemExit(9)"))
    assert subprocess.run([sys.executable, "-m", "ampfix", "check"], cwd=tmp_path).returncode == 0


class TestChoosingRules:
    @pytest.fixture(autouse=True)
    def rules(self, monkeypatch):
        rules = [Rule(name, "", None) for name in ("enable-amp", "one", "two")]
        rules.append(Rule("rare", "", None, default=False))
        monkeypatch.setattr(api, "built_in_rules", lambda enabling: rules[not enabling :])

    @pytest.mark.parametrize(
        ("settings", "names"),
        [
            (Settings(), "one two x y"),
            (Settings(ignore=("one", "x")), "two y"),
            (Settings(select=("rare", "one")), "one rare x y"),
            (Settings(select=("y",)), "y"),
            (Settings(select=("two",), enable="float16"), "enable-amp two x y"),
        ],
    )
    def test_the_rules_that_run(self, settings, names):
        plugins = [Rule(name, "", None) for name in "xy"]
        assert [rule.name for rule in api.choose_rules(settings, plugins)] == names.split()

    def test_enable_amp_needs_enable(self):
        with pytest.raises(AmpfixError, match="needs --enable"):
            api.choose_rules(Settings(select=("enable-amp",)))


def test_findings_are_ranked_and_repeated_reports_are_folded(tmp_path):
    loss = "import torch\nloss = torch.nn.BCELoss()\n"
    files = {"a.py": MODEL, "b.py": loss, "c.py": loss, "d.py": loss}
    printed = ampfix(write(tmp_path, files), "check").stdout
    assert (
        printed.index("Will crash (3)") < printed.index("b.py:2") < printed.index("Advisable (1)")
    )
    assert printed.count("bce-autocast [") == 1
    assert "Likewise at c.py:2, d.py:2" in printed
