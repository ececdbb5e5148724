"""Exit status 0 means that the job is done, and no command drops another's work."""

import json
import os
import resource
import subprocess
import sys

import pytest
from repositories import (
    AMPFIX,
    CAST,
    DATA,
    MODEL,
    ampfix,
    commit,
    git,
    plain_environment,  # noqa: F401
    repository,
    write,
)

from ampfix import api
from ampfix.bot.targets import read_list
from ampfix.errors import AmpfixError
from ampfix.git.branch import build_branch
from ampfix.git.repository import Repository

BRANCH = api.DEFAULT_BRANCH


def notebook(*cells, outputs=()):
    cells = [{"cell_type": "code", "source": c.splitlines(True), "outputs": outputs} for c in cells]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1) + "\n"


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", [["diff"], ["check", "--format=json"]])
def test_output_that_is_cut_short_is_an_error(tmp_path, command, unbuffered):
    write(tmp_path, {"a.py": DATA})
    with (tmp_path / "out").open("wb") as out:
        done = subprocess.run(
            [*AMPFIX, *command],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            stdout=out,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1), done.stderr


@pytest.mark.parametrize("here", [".", "top", "top/libs", "top/libs/sub", "top/libs/sub/src"])
def test_a_submodules_patch_applies_where_the_user_stands(tmp_path, monkeypatch, here):
    source = repository(tmp_path / "source", {"src/a.py": DATA})
    top = repository(tmp_path / "top", {"src/a.py": DATA})
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", "-q", source, "libs/sub")
    monkeypatch.chdir(tmp_path / here)
    git(tmp_path / here, "apply", stdin=api.analyse([top / "libs/sub"]).patch())
    assert ((top / "libs/sub/src/a.py").read_text(), (top / "src/a.py").read_text()) == (CAST, DATA)


def test_a_patch_for_files_outside_the_current_folder_says_where_it_applies(tmp_path):
    repository(tmp_path, {"a.py": DATA, "docs/index": ""})
    assert "`git -C .. apply`" in ampfix(tmp_path / "docs", "diff", "..").stderr


def test_no_route_drops_what_a_clean_filter_strips(tmp_path):
    git(tmp_path, "init", "-qb", "main")
    git(tmp_path, "config", "filter.strip.clean", "sed s/RESULT//")
    text = notebook(DATA + "\n" * 9, outputs=["RESULT"])
    commit(tmp_path, {".gitattributes": "*.ipynb filter=strip", "a.ipynb": text})
    done = ampfix(tmp_path, "diff")
    assert "the filter strip on a.ipynb" in done.stderr and "use --in-place" in done.stderr
    assert subprocess.run(["git", "apply"], cwd=tmp_path, input=done.patch).returncode == 1
    made = ampfix(tmp_path, "migrate")
    assert "the filter strip" in made.stderr and "use --in-place" in made.stderr
    assert made.returncode == 2 and not git(tmp_path, "branch", "--list", BRANCH)
    assert (tmp_path / "a.ipynb").read_text() == text
    write(tmp_path, {"a.ipynb": text.replace("RESULT", "")})
    assert api.migrate([tmp_path]).branch
    git(tmp_path, "apply", stdin=ampfix(tmp_path, "diff").patch)
    assert ".float()" in (tmp_path / "a.ipynb").read_text()


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("a.py", "print 'old'\n", 1),
        ("a.py", "x = 1\n".encode("utf-16"), 1),
        ("a.ipynb", "{", 1),
        ("a.ipynb", notebook("x = 1", "def f(:"), 1),
        ("a.ipynb", notebook("x = 1", "%%writefile b.py\nx = 2"), 0),
    ],
)
def test_check_fails_on_a_file_that_it_cannot_read(tmp_path, name, content, status):
    write(tmp_path, {name: content, "fine.py": ""})
    assert ampfix(tmp_path, "check").returncode == status
    excluded = api.analyse([tmp_path], api.load_settings([tmp_path], exclude=[name]))
    assert excluded.unread == []


@pytest.mark.parametrize("command", [["out/train.py"], ["-m", "out.train"]])
def test_repair_names_a_script_that_git_ignores(tmp_path, command):
    repository(tmp_path, {".gitignore": "out/", "out/train.py": DATA})
    done = ampfix(tmp_path, "repair", "--python", sys.executable, "--", *command)
    assert done.returncode == 2 and "git ignores out/train.py" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_list_of_repositories_in_any_unicode_encoding(encoding):
    assert read_list("one\r\n# no\r\nmodèle\r\n".encode(encoding)) == ["one", "modèle"]
    with pytest.raises(AmpfixError, match="UTF-16"):
        read_list("one".encode("utf-16")[:-1])


def build(folder, path, is_repair):
    change_sets = api.analyse([folder / path]).result.change_sets
    head = git(folder, "rev-parse", "HEAD")
    return build_branch(Repository(folder), BRANCH, head, change_sets, is_repair=is_repair)


def holders(folder, branch):
    names = git(folder, "branch", "--format=%(refname:short)", "--contains", branch.commits[-1].id)
    return names.split()


@pytest.mark.parametrize("second_is_repair", [False, True])
@pytest.mark.parametrize("first_is_repair", [False, True])
def test_fixes_that_a_rebuild_lacks_stay_on_a_branch(tmp_path, first_is_repair, second_is_repair):
    repository(tmp_path, {"a.py": DATA, "b.py": MODEL})
    first = build(tmp_path, "a.py", first_is_repair)
    commit(tmp_path, {"notes": "The base moves."})
    second = build(tmp_path, "b.py", second_is_repair)
    [kept] = holders(tmp_path, first)
    assert kept in second.warnings[0] and holders(tmp_path, second) == [BRANCH]
    assert build(tmp_path, ".", False).warnings == ()
    assert len(git(tmp_path, "branch").splitlines()) == 3


@pytest.mark.parametrize("is_repair", [False, True])
def test_only_a_repair_outlives_a_change_to_its_file(tmp_path, is_repair):
    repository(tmp_path, {"a.py": DATA})
    first = build(tmp_path, ".", is_repair)
    commit(tmp_path, {"a.py": DATA.replace("4", "5")})
    build(tmp_path, ".", False)
    assert bool(holders(tmp_path, first)) == is_repair


def test_a_repair_outlives_a_branch_that_was_taken_during_its_runs(tmp_path):
    repository(tmp_path, {"a.py": DATA})
    git(tmp_path, "switch", "-qc", BRANCH)
    branch = build(tmp_path, ".", True)
    assert holders(tmp_path, branch) == [branch.name] and "checked out" in branch.warnings[0]
