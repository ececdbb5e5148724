"""`check --since` lists the findings that a revision did not have, and no others."""

import json

import pytest
from repositories import ampfix, git, plain_environment, repository, write  # noqa: F401

from ampfix import api
from ampfix.errors import AmpfixError

HEAD = "import numpy as np\nimport torch\n\nmodel = torch.nn.Linear(4, 2)\n"
FIRST = "first = model(torch.from_numpy(np.random.rand(3, 4)))\n"
SECOND = "other = model(torch.from_numpy(np.random.rand(5, 4)))\n"
MENDED = FIRST.replace("4)))", "4)).float())")


def notebook(*cells):
    listed = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": c} for c in cells]
    return json.dumps({"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


def new_places(folder, *paths):
    run = api.analyse([folder / path for path in paths or [""]], since="HEAD")
    return [str(finding.place) for finding in run.result.findings]


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, []),
        ({"a.py": f"# One\n# Two\n{HEAD}\n\n{FIRST}"}, []),
        ({"a.py": HEAD + FIRST.replace("(t", "(  # Why\n    t")}, []),
        ({"a.py": HEAD + "if model:\n    " + FIRST}, []),
        ({"a.py": HEAD + FIRST.replace("3, 4", "8, 4")}, []),
        ({"a.py": HEAD, "b.py": HEAD + FIRST}, []),
        ({"a.py": HEAD + SECOND + FIRST}, ["a.py:5"]),
        ({"a.py": HEAD + MENDED + SECOND}, ["a.py:6"]),
        ({"a.py": f"{HEAD}def again():\n    {FIRST}{FIRST}"}, ["a.py:6"]),
        ({"b.py": HEAD + FIRST}, ["b.py:5"]),
    ],
)
def test_a_finding_is_followed_to_where_its_code_went(tmp_path, files, wanted):
    write(repository(tmp_path, {"a.py": HEAD + FIRST}), files)
    assert new_places(tmp_path) == wanted


def test_a_renamed_file_keeps_its_findings(tmp_path):
    repository(tmp_path, {"a.py": HEAD + FIRST})
    git(tmp_path, "rm", "-q", "a.py")
    write(tmp_path, {"src/b.py": HEAD + FIRST.replace("3, 4", "8, 4") + "x = 1\n" + SECOND})
    assert new_places(tmp_path) == new_places(tmp_path, "src/b.py") == ["src/b.py:7"]


def test_a_cell_may_move(tmp_path):
    repository(tmp_path, {"a.ipynb": notebook(HEAD, FIRST)})
    write(tmp_path, {"a.ipynb": notebook("%time x = 1", HEAD, SECOND, FIRST)})
    assert new_places(tmp_path) == ["a.ipynb:cell 3:1"]


def test_a_change_elsewhere_makes_a_new_finding_of_an_old_line(tmp_path):
    user = f"from data import rows\n{HEAD}model(torch.from_numpy(rows))\n"
    data = "import numpy as np\n\nrows = np.random.rand(3, 4)"
    repository(tmp_path, {"a.py": user, "data.py": f"{data}.astype('float32')\n"})
    write(tmp_path, {"data.py": f"{data}\n"})
    assert new_places(tmp_path) == ["a.py:6"]


def test_old_findings_pass_the_gate_but_are_not_called_gone(tmp_path):
    repository(tmp_path, {"a.py": HEAD + FIRST})
    done = ampfix(tmp_path, "check", "--since", "main", "--report", "json=out.json")
    assert done.returncode == 0 and "No new hazard was found, but 1 finding was" in done.stdout
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["findings"], report["ready"], report["summary"]["known"]) == ([], False, 1)


@pytest.mark.parametrize("revision", ["nowhere", "", "--all", "HEAD:a.py", "HEAD@{9}"])
def test_a_revision_must_be_a_commit(tmp_path, revision):
    with pytest.raises(AmpfixError, match="one git repository"):
        api.analyse([write(tmp_path, {"a.py": HEAD})], since=revision)
    with pytest.raises(AmpfixError, match="has no commit"):
        api.analyse([repository(tmp_path, {})], since=revision)
