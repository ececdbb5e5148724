"""`ampfix pr --repair`: its life cycle on each forge, and what the program is kept from."""

import json
import os
import subprocess
import sys
from base64 import b64encode
from dataclasses import replace
from itertools import count

import pytest
from bot_project import BRANCH, DATA, MODEL, TRAIN, ampfix, isolate, projects, serve
from fetched_tools import ROOT
from forge_fakes import git
from verify_support import AMPFIX, need

from ampfix import api, engine
from ampfix.bot.job import Proof
from ampfix.cli import pr_repair
from ampfix.git.commits import build_commits
from ampfix.git.repository import Repository

NEEDS_TOOLS = [pytest.param(kind, marks=pytest.mark.tools) for kind in ("gitea", "github")]
REPAIR = ("--repair", "train.py", "--python", sys.executable)
OVERFLOWS = (ROOT / "examples/repair/train.py").read_text()
on_gitlab = pytest.mark.parametrize("forge", ["gitlab"], indirect=True)


@pytest.fixture(scope="module", params=[*NEEDS_TOOLS, "gitlab"])
def forge(request, tmp_path_factory):
    yield from serve(request.param, tmp_path_factory.mktemp("forge"))


@pytest.fixture
def new_project(forge, monkeypatch, tmp_path):
    yield from projects(forge, monkeypatch, tmp_path, waits=forge.kind == "gitea")


@pytest.fixture
def repairs(monkeypatch):
    """The rules stand in for the runs, with figures that differ each time. Lists the repairs."""
    made, figures = [], count(1)

    def run(_runner, workspace, settings, rules):
        made.append(figure := f"{next(figures)} ms")
        result = engine.run(workspace, rules, replace(settings, enable=None))
        sets = tuple(replace(each, why=f"It took {figure}.") for each in result.change_sets)
        proof = Proof("train.py", "Passed.", "A CPU.", (), (("step", figure, "", ""),), ())
        return replace(result, change_sets=sets), proof

    monkeypatch.setattr(pr_repair._Runner, "run", run)
    return made


def test_a_repair_is_made_once_for_each_base(new_project, repairs):
    project = new_project({"model.py": MODEL})
    assert project.outcome() == "opened"
    assert (project.outcome(*REPAIR), len(repairs)) == ("updated", 1)
    tip = project.tip()
    assert (project.outcome(*REPAIR), project.writes, len(repairs)) == ("unchanged", [], 1)
    assert (project.outcome(*REPAIR, "--label", "amp"), len(repairs)) == ("updated", 1)
    assert project.pulls()[0].labels == ["amp"]

    assert (project.outcome(), project.writes) == ("edited", [])
    assert "only --repair keeps" in project.row["detail"]

    assert (project.outcome(*REPAIR, "--steps", "5"), project.tip()) == ("updated", tip)
    assert "| 2 ms |" in project.pulls()[0].body
    assert (project.outcome(*REPAIR, "--steps", "5"), len(repairs)) == ("unchanged", 2)

    project.commit({"data.py": DATA})
    assert (project.outcome(*REPAIR), project.changed()) == ("updated", ["data.py", "model.py"])
    project.forge.describe(project.name, 1, "My own words.")
    assert (project.outcome(*REPAIR), project.writes, len(repairs)) == ("unchanged", [], 3)

    project.switch(BRANCH)
    project.commit({"notes.txt": "Mine."})
    assert (project.outcome(*REPAIR), project.writes, len(repairs)) == ("edited", [], 3)


def test_a_declined_repair_is_not_offered_again_in_part(new_project, forge, repairs):
    project = new_project({"model.py": MODEL})
    assert project.outcome(*REPAIR) == "opened"
    forge.close(project.name, 1)
    assert (project.outcome(*REPAIR), project.writes, len(repairs)) == ("declined", [], 1)
    project.commit({"data.py": DATA})
    assert (project.outcome(*REPAIR), project.writes) == ("declined", [])
    assert project.outcome(*REPAIR, "--recreate") == "opened"

    forge.merge(project.name, 2)
    assert (project.outcome(*REPAIR), project.writes) == ("no-fixes", [])


@on_gitlab
def test_a_persons_repair_is_left_alone_and_a_squashed_one_is_not(new_project, forge, repairs):
    project = new_project({"model.py": MODEL})
    assert project.outcome(*REPAIR) == "opened"
    forge.projects[project.name][0].state = "merged"
    project.commit({"model.py": "", "data.py": DATA})
    assert project.outcome() == "opened"

    project.git("config", "user.name", "Test")
    project.git("config", "user.email", "test@example.com")
    change_sets = api.analyse([project.work]).result.change_sets
    [made] = build_commits(Repository(project.work), "HEAD", change_sets, is_repair=True)
    project.git("push", "--quiet", "--force", "origin", f"{made.id}:refs/heads/{BRANCH}")
    assert (project.outcome(*REPAIR), project.writes, len(repairs)) == ("edited", [], 1)


@pytest.mark.tools
@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_the_pull_request_carries_the_proof(new_project):
    need("torch")
    project = new_project({"train.py": OVERFLOWS, "model.py": MODEL})
    options = (*REPAIR, "--enable", "float16", "--steps", "4")
    assert (project.outcome(*options), project.changed()) == ("opened", ["train.py"])
    assert "x.float()" in project.git("show", f"origin/{BRANCH}:train.py")
    [pull] = project.pulls()
    for words in [
        "ran `train.py` with exactly these changes",
        "- **Verdict:** Passed: in float16 the losses stay within",
        "- **Device:** Judged by the CPU's rules.",
        "- **Coverage:** Compared with float32 shadows:",
        "| matmul and convolution in half |",
        "| step time |",
        "### `repair`",
        f"/{project.tip('main')}/train.py#L9)",
    ]:
        assert words in pull.body
    assert "did not run it" not in pull.body and "/tmp/" not in pull.body
    assert (project.outcome(*options), project.writes) == ("unchanged", [])

    project.commit({"train.py": "raise ValueError('no data in ' + __file__)\n"})
    run = project.run(*options, "--format", "json")
    [row] = json.loads(run.stdout)["repositories"]
    assert (run.exit_code, row["outcome"], project.writes) == (2, "failed", [])
    assert "nothing was pushed" in row["detail"] and "no data in train.py" in row["detail"]


def test_a_dry_run_needs_no_remote_and_the_programs_words_stay_text(tmp_path, monkeypatch):
    need("torch")
    isolate(monkeypatch, tmp_path)
    git(tmp_path, "init", "--quiet", "work")
    name = "@all </table> [a](b) closes #1\\n/merge"
    program = OVERFLOWS.replace("nn.Sequential(nn.Linear(64, 8), Covariance(), ", "nn.Sequential(")
    program = program.replace("nn.LayerNorm(64), nn.Linear(64, 2))", "nn.Linear(64, 8))")
    added = f'model.add_module("{name}", type("{name}", (Covariance,), {{}})())\n'
    added += "model.extend([nn.LayerNorm(64), nn.Linear(64, 2)])\noptimizer ="
    (tmp_path / "work/train.py").write_text(program.replace("optimizer =", added))
    git(tmp_path / "work", "add", "--all")
    git(tmp_path / "work", "commit", "--quiet", "--message", "Train")
    options = ("--repair", "train.py @you", "--python", sys.executable, "--enable", "float16")
    run = ampfix("pr", "work", "--dry-run", *options, "--steps", "3", "--no-timing")
    assert run.exit_code == 0 and "- **Verdict:** Passed" in run.stdout, run.output
    outside_code = "".join(run.stdout.split("`")[::2])
    assert "@all" in run.stdout and "\n/merge" not in run.stdout and "closes #1" not in run.stdout
    assert not any(markup in outside_code for markup in ("@", "</table>", "]("))
    assert git(tmp_path / "work", "status", "--porcelain") == ""


@on_gitlab
def test_only_the_flag_runs_a_repositorys_code(new_project, tmp_path):
    mark = tmp_path / "ran"
    project = new_project({"train.py": f"open({str(mark)!r}, 'w')\n{TRAIN}", "model.py": MODEL})
    assert project.outcome("--enable", "bfloat16") == "opened"
    project.commit({"ampfix.toml": 'repair = "train.py"\n'})
    assert "repair" in project.error()
    assert "--python has no effect without --repair" in project.error("--python", sys.executable)
    assert not mark.exists()


@on_gitlab
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--repair", ""], "needs the program to run"),
        (["--repair", "train.py 'a"], "no closing quotation"),
        (["--repair", "gone.py"], "root of the base branch: no such script: gone.py"),
        (["--repair", __file__], "is not in the repository"),
        (["--repair", "train.py --token ghp_0123456789abcdef"], "holds a forge token"),
        ([*REPAIR, "--pass-env", "AMPFIX_TOKEN"], "gives access to a forge"),
        ([*REPAIR, "--pass-env", "NO_SUCH_NAME"], "is not set"),
    ],
)
def test_bad_input_is_named(new_project, options, words):
    project = new_project({"train.py": TRAIN})
    assert words in project.error(*options) and project.writes == []


LOOKS_ROUND = """\
import json, os, pathlib, subprocess, sys

def read(path):
    try:
        return pathlib.Path(path).read_bytes().decode("latin-1")
    except OSError:
        return ""

seen, pid = {"environment": dict(os.environ)}, os.getpid()
while pid != int(sys.argv[1]):  # The processes from here up to the test's own.
    seen[f"process {pid}"] = read(f"/proc/{pid}/environ") + read(f"/proc/{pid}/cmdline")
    pid = int(read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1])
seen["files"] = [read(file) for file in pathlib.Path(sys.argv[2]).glob("*/sha1/**/*")]
seen["git"] = subprocess.run(["git", "config", "--list"], capture_output=True, text=True).stdout
pathlib.Path(sys.argv[3]).write_text(json.dumps(seen))
raise ValueError("found " + read(sys.argv[4]))
"""


@on_gitlab
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("sandbox", [[], ["--no-sandbox"]])
def test_the_program_gets_no_credential(new_project, forge, tmp_path, sandbox):
    project = new_project({"train.py": LOOKS_ROUND})
    temporary, out = tmp_path / "temporary", tmp_path / "out"
    temporary.mkdir(), out.mkdir()
    (tmp_path / "left").write_text(forge.token)
    (tmp_path / "home/.gitconfig").write_text("[credential]\nhelper = dummy-helper\n")
    secrets = {
        "AMPFIX_TOKEN": forge.token,
        "CI_JOB_TOKEN": "dummy-job-token",
        "CI_REPOSITORY_URL": "http://gitlab-ci-token:dummy-in-url@127.0.0.1/a/b.git",
        "ACTIONS_RUNTIME_TOKEN": "dummy-runtime",
        "GIT_ASKPASS": "dummy-askpass",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "dummy.header",
        "GIT_CONFIG_VALUE_0": "dummy-header",
        "SSH_AUTH_SOCK": "dummy-agent",
        "BOT_PAT": "dummy-pat",
        "COPY": f"--with={forge.token}",
        "HEADER": b64encode(f"x-access-token:{forge.token}".encode()).decode(),
        "OF_THE_URL": "dummy-password",
        "OTHER": "glpat-dummy-0123456789",
    }
    kept = {"DATA_DIR": "data", "TOKENIZERS_PARALLELISM": "false", "HF_TOKEN": "for-a-model"}
    url = project.url.replace("://", "://user:dummy-password@")
    line = f"train.py {os.getpid()} {temporary} {out}/seen {tmp_path}/left"
    options = ["--repair", line, "--python", sys.executable, "--pass-env", "HF_TOKEN", *sandbox]
    done = subprocess.run(
        [*AMPFIX, "pr", "--forge", "gitlab", url, "--allow-write", out, *options],
        env=os.environ | secrets | kept | {"TMPDIR": str(temporary)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "ValueError: found ***" in done.stderr, done.stderr
    assert "did not get BOT_PAT" in done.stderr and forge.token not in done.stderr + done.stdout
    seen = json.loads(text := (out / "seen").read_text())
    assert kept.items() <= seen["environment"].items() and not secrets.keys() & seen["environment"]
    assert "repositoryformatversion" in seen["git"] and "bare = true" in "".join(seen["files"])
    assert sum("--repair" in words for words in seen.values()) == 1
    assert forge.token not in text and "dummy" not in text
    assert list(temporary.iterdir()) == []


@on_gitlab
def test_no_credential_helper_is_given_a_password_to_keep(new_project, forge, tmp_path, repairs):
    project = new_project({"model.py": MODEL})
    answer = f'"!f() {{ echo username=user; echo password={forge.token}; }}; f"'
    store = tmp_path / "stored"
    helpers = f"[credential]\nhelper = {answer}\nhelper = store --file {store}\n"
    (tmp_path / "home/.gitconfig").write_text(helpers)
    arguments = ("pr", "--forge", "gitlab", "--dry-run", project.url)
    assert ampfix(*arguments, *REPAIR).exit_code == 0 and not store.exists()
    assert ampfix(*arguments).exit_code == 0 and store.exists()
