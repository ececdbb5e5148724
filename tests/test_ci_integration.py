"""The GitHub Action, the example pipelines and the pre-commit hooks."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from bot_project import FIXED_MODEL, MODEL, TRAIN, ampfix, projects, serve
from fetched_tools import ROOT, fetched
from forge_fakes import git
from forge_server import Server
from verify_support import need

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = ROOT / "examples/ci/github-workflow.yml"
installs = pytest.mark.skipif(
    os.environ.get("CI") != "true", reason="installs packages from the index: set CI=true"
)


def run_action(temp, inputs, *, token="", source=None):
    """Run the Action's shell steps as GitHub's runner does. Gives the status, log and outputs.

    Without `source`, the ampfix under test stands in for the one that the Action would install.
    """
    temp.mkdir(exist_ok=True)
    assert inputs.keys() <= ACTION["inputs"].keys()
    values = {f"inputs.{k}": inputs.get(k, v["default"]) for k, v in ACTION["inputs"].items()}
    values |= {"github.token": token, "steps.python.outputs.python-path": sys.executable}
    values["steps.install.outputs.bin"] = str(Path(sys.executable).parent)

    def expand(text):
        return re.sub(r"\$\{\{ (\S+) }}", lambda match: values.get(match[1], ""), text)

    status, log = 0, ""
    for step in ACTION["runs"]["steps"]:
        condition = step.get("if", "")
        if "uses" in step or (status and not condition.startswith("always() && ")):
            continue
        if condition:
            name, sign, wanted = condition.removeprefix("always() && ").split()
            if (f"'{values.get(name, '')}'" == wanted) != (sign == "=="):
                continue
        if step["id"] == "install" and not source:
            continue
        assert "${{" not in step["run"]
        (output := temp / "output").write_text("")
        (script := temp / "step.sh").write_text(step["run"])
        runner = {"RUNNER_TEMP": temp, "GITHUB_OUTPUT": output, "GITHUB_ACTION_PATH": source or ""}
        runner["GITHUB_STEP_SUMMARY"] = temp / f"{step['id']}.md"
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", script],
            env=os.environ | runner | {k: expand(v) for k, v in step["env"].items()},
            capture_output=True,
            text=True,
        )
        status, log = status or done.returncode, log + done.stdout + done.stderr
        for key, value in (line.split("=", 1) for line in output.read_text().splitlines()):
            values[f"steps.{step['id']}.outputs.{key}"] = value
    return status, log, {name: expand(spec["value"]) for name, spec in ACTION["outputs"].items()}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    git(tmp_path, "init", "--quiet", "checkout")
    monkeypatch.chdir(tmp_path / "checkout")
    Path("my model.py").write_text(MODEL)
    Path("-clean.py").write_text(FIXED_MODEL)
    return Path.cwd()


@pytest.fixture
def source(tmp_path):
    """A repository with what an install needs, so that no build touches the checkout."""
    copy = tmp_path / "source"
    junk = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in ("src", "cli", "codemods"):
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=junk)
    for file in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / file, copy)
    for command in ("init --quiet", "add --all", "commit --quiet --message ampfix"):
        git(copy, *command.split())
    return copy


@pytest.fixture
def forge(request, tmp_path_factory):
    yield from serve(request.param, tmp_path_factory.mktemp("forge"))


@pytest.fixture
def new_project(forge, monkeypatch, tmp_path):
    yield from projects(forge, monkeypatch, tmp_path)


@pytest.mark.tools
def test_the_workflow_passes_actionlint_and_fits_the_action(checkout):
    def lint(text):
        (checkout / ".github/workflows").mkdir(parents=True, exist_ok=True)
        (checkout / ".github/workflows/ampfix.yml").write_text(text)
        done = subprocess.run([fetched("bin/actionlint")], capture_output=True, text=True)
        return done.returncode, done.stdout

    assert lint(WORKFLOW.read_text()) == (0, "")
    (checkout / "ampfix").mkdir()
    shutil.copy(ROOT / "action.yml", checkout / "ampfix")
    local = WORKFLOW.read_text().replace("uses: OWNER/ampfix@main", "uses: ./ampfix")
    assert lint(local) == (0, "")
    assert '"mood" is not defined' in lint(local.replace("mode:", "mood:"))[1]


def test_the_action_checks(checkout, tmp_path):
    status, log, outputs = run_action(tmp_path / "run", {})
    assert (status, outputs["findings"]) == (1, "true")
    assert log.startswith("::warning file=my model.py,line=3,")
    assert "- `my model.py:3` (`pin-output`): " in (tmp_path / "run/check.md").read_text()

    inputs = {"sarif-file": "out/a.sarif", "fail-on-findings": "false", "paths": "my model.py\n"}
    assert run_action(tmp_path / "run", inputs)[0] == 0
    [result] = json.loads(Path("out/a.sarif").read_text())["runs"][0]["results"]
    assert result["ruleId"] == "pin-output"

    for inputs in ({"paths": "-clean.py"}, {"args": "--unsafe\n--exclude *l.py"}):
        status, _, outputs = run_action(tmp_path / "run", inputs)
        assert (status, outputs["findings"]) == (0, "false")


def test_the_action_fetches_the_revision_to_compare_with(checkout, tmp_path, monkeypatch):
    git(checkout, "add", "--all")
    git(checkout, "commit", "--quiet", "--message", "One model")
    git(checkout, "branch", "base")
    Path("new.py").write_text(MODEL)
    git(checkout, "add", "--all")
    git(checkout, "commit", "--quiet", "--message", "Another")
    git(tmp_path, "clone", "--quiet", "--depth=1", checkout.as_uri(), "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    status, log, _ = run_action(tmp_path / "run", {"since": "origin/base"})
    assert status == 1 and "file=new.py" in log and "file=my model.py" not in log
    status, log, _ = run_action(tmp_path / "run", {"since": "nowhere"})
    assert status == 2 and "no commit 'nowhere'; this clone is shallow" in log


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"mode": "fix"}, "mode must be check or pr"),
        ({"repair": "train.py"}, "repair needs mode: pr"),
        ({"draft": "yes"}, "draft must be true or false"),
        ({"paths": "$(touch made)", "fail-on-findings": "false"}, "$(touch made)"),
    ],
)
def test_the_action_fails_on_bad_input(checkout, tmp_path, inputs, words):
    status, log, _ = run_action(tmp_path / "run", inputs)
    assert status == 2 and words in log and not Path("made").exists()


@pytest.mark.tools
@pytest.mark.parametrize("forge", ["github"], indirect=True)
def test_the_action_opens_a_pull_request(new_project, forge, tmp_path, monkeypatch):
    project = new_project({"model.py": MODEL})
    monkeypatch.chdir(project.work)
    monkeypatch.setenv("GITHUB_API_URL", f"{forge.server.url}/api/v3")
    inputs = {"mode": "pr", "draft": "true", "base": "main", "labels": "a, b\nc d"}
    status, log, outputs = run_action(tmp_path / "run", inputs, token=forge.token)
    assert (status, outputs["outcome"]) == (0, "opened"), log
    assert outputs["url"] == f"{forge.server.url}/{project.name}/pull/1" and outputs["url"] in log
    assert f"[opened]({outputs['url']})" in (tmp_path / "run/report.md").read_text()
    [pull] = project.pulls()
    assert (pull.draft, pull.labels) == (True, ["a", "b", "c d"])

    with Server() as elsewhere:
        for kind in ("github", "gitlab", "gitea"):
            inputs = {"mode": "pr", "paths": f"{elsewhere.url}/o/r.git", "args": f"--forge {kind}"}
            status, log, outputs = run_action(tmp_path / "run", inputs, token=forge.token)
            assert (status, outputs["outcome"], elsewhere.requests) == (2, "failed", [])


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
def test_the_gitlab_jobs_run(new_project, forge, monkeypatch):
    jobs = yaml.safe_load((ROOT / "examples/ci/gitlab-ci.yml").read_text())
    project = new_project({"model.py": MODEL})
    job_url = project.url.replace("://", "://gitlab-ci-token:job-token@")
    project.git("remote", "set-url", "origin", job_url)
    project.git("switch", "--quiet", "--detach")
    monkeypatch.chdir(project.work)
    variables = {"CI_API_V4_URL": f"{forge.server.url}/api/v4", "GITLAB_TOKEN": forge.token}
    for name, status in [("ampfix-check", 1), ("ampfix-merge-request", 0)]:
        [line] = jobs[name]["script"]
        program, *arguments = shlex.split(line)
        assert (program, ampfix(*arguments, **variables).exit_code) == ("ampfix", status)
    assert [pull.labels for pull in project.pulls()] == [["mixed-precision"]]
    report = Path(jobs["ampfix-check"]["artifacts"]["reports"]["codequality"])
    [issue] = json.loads(report.read_text())
    assert issue["location"] == {"path": "model.py", "lines": {"begin": 3}}


@pytest.mark.tools
@pytest.mark.parametrize("forge", ["github"], indirect=True)
def test_the_action_opens_a_repair(new_project, forge, tmp_path, monkeypatch):
    need("torch")
    project = new_project({"train.py": TRAIN})
    monkeypatch.chdir(project.work)
    monkeypatch.setenv("GITHUB_API_URL", f"{forge.server.url}/api/v3")
    command = "train.py 'a b' '$(touch made)'"
    inputs = {"mode": "pr", "repair": command, "python": sys.executable, "args": "--steps 3"}
    status, log, outputs = run_action(tmp_path / "run", inputs, token=forge.token)
    assert (status, outputs["outcome"]) == (0, "opened"), log
    [pull] = project.pulls()
    assert f"ran `{command}`" in pull.body and not Path("made").exists()
    assert "Judged by CUDA's rules" in pull.body


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
def test_the_gitlab_job_opens_a_repair(new_project, forge):
    need("torch")
    jobs = yaml.safe_load((ROOT / "examples/ci/gitlab-ci.yml").read_text())
    project = new_project({"train.py": TRAIN})
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "CI_API_V4_URL": f"{forge.server.url}/api/v4",
        "GITLAB_TOKEN": forge.token,
        "AMPFIX_REPAIR": "train.py 'a b'",
    }
    line = jobs["ampfix-repair"]["script"][-1]
    subprocess.run(["bash", "-c", line], cwd=project.work, env=environment, check=True)
    [pull] = project.pulls()
    assert "ran `train.py 'a b'`" in pull.body


def test_the_gitlab_jobs_start_no_merge_request_pipeline():
    """GitLab starts one if any job's rules hold for it, and it would lack the project's tests.

    Jobs without rules are left out of it, and in it `CI_COMMIT_BRANCH` is not set.
    """
    jobs = yaml.safe_load((ROOT / "examples/ci/gitlab-ci.yml").read_text())
    assert "workflow" not in jobs and not any("only" in job for job in jobs.values())
    for rule in (rule for job in jobs.values() for rule in job.get("rules", ())):
        assert re.fullmatch(r"\$CI_COMMIT_BRANCH( == \S+)?( && [^|]+)?", rule["if"])


@installs
@pytest.mark.tools
def test_the_action_installs_itself_without_importing_from_the_checkout(checkout, source, tmp_path):
    for name in ("venv.py", "pip.py"):
        Path(name).write_text("raise SystemExit(9)\n")
    status, log, outputs = run_action(tmp_path / "run", {}, source=source)
    assert (status, outputs["findings"]) == (1, "true"), log
    assert (tmp_path / "run/ampfix/bin/ampfix").exists()


@installs
@pytest.mark.tools
def test_the_pre_commit_hooks(checkout, source, tmp_path):
    git(checkout, "add", "--all")
    done = subprocess.run(
        [sys.executable, "-m", "pre_commit", "try-repo", source, "--all-files", "--color=never"],
        env=os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout
    assert "- hook id: ampfix-check\n- exit code: 1" in done.stdout
    assert "- hook id: ampfix-fix\n- files were modified by this hook" in done.stdout
    assert Path("my model.py").read_text() == FIXED_MODEL
