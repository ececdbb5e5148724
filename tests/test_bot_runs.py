"""What does not depend on the kind of forge: lists, tokens, dry runs and odd repositories."""

import json
import os
import shutil
import subprocess
import threading
from base64 import b64encode
from pathlib import Path

import pytest
from bot_project import BRANCH, DATA, MODEL, Project, ampfix, outcomes, projects, serve
from forge_fakes import FakeGitHub, FakeGitLab, Pull, git
from forge_server import HANG_UP, Reply, Server
from git.cmd import Git
from repositories import AMPFIX

from ampfix.bot import clone
from ampfix.cli.pr import pr

AS_JSON = ("pr", "--forge", "gitlab", "--format", "json")


@pytest.fixture
def forge(tmp_path_factory):
    yield from serve("gitlab", tmp_path_factory.mktemp("forge"))


@pytest.fixture
def other_forge(tmp_path_factory):
    yield from serve("gitlab", tmp_path_factory.mktemp("forge"))


@pytest.fixture
def new_project(forge, monkeypatch, tmp_path):
    yield from projects(forge, monkeypatch, tmp_path)


@pytest.fixture
def project(new_project):
    return new_project({"model.py": MODEL})


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_a_list_goes_on_past_failures_and_ends_with_a_table(new_project, project, forge):
    clean, empty = new_project({"a.py": ""}), new_project({})
    missing = f"{forge.server.url}/acme/missing.git"
    with_password = project.url.replace("://", "://me:hunter2@")
    Path("list").write_text(f"# Ours\n{missing}\r\n\n{with_password}  # busy\n{empty.url}\n")
    arguments = ["nowhere", clean.work.name, "--repos-file", "list"]
    run = ampfix("pr", "--forge", "gitlab", *arguments, GITLAB_TOKEN=forge.token)
    assert run.exit_code == 2
    assert [line.split()[:3] for line in run.stdout.splitlines()[1:]] == [
        ["nowhere", "failed", "-"],
        [clean.work.name, "no-fixes", "-"],
        [missing, "failed", "-"],
        [project.url, "opened", f"{forge.server.url}/{project.name}/-/merge_requests/1"],
        [empty.url, "no-fixes", "-"],
    ]
    assert "hunter2" not in run.output and "has no such repository" in run.stderr
    run = ampfix(*AS_JSON, *arguments, GITLAB_TOKEN=forge.token)
    assert outcomes(run) == ["failed", "no-fixes", "failed", "unchanged", "no-fixes"]


def test_a_dry_run_prints_the_request_and_only_fetches(project):
    run = project.run("--dry-run", "--draft")
    assert run.exit_code == 0 and f"{BRANCH} into main, draft" in run.stderr
    assert project.writes == [] and not any(request.is_api for request in project.requests)
    assert project.outcome("--dry-run") == "dry-run"
    previewed = project.row["body"]
    assert project.outcome() == "opened"
    [pull] = project.pulls()
    assert previewed == pull.body and run.stdout == f"# {pull.title}\n\n{pull.body}\n"


def test_the_forge_and_the_format_are_taken_as_people_write_them():
    given = pr.make_context("pr", ["--forge", "Forgejo", "--format", "JSON"]).params
    assert (given["forge"], given["form"]) == ("gitea", "json")


def test_in_a_list_of_several_hosts_each_token_goes_to_its_own(project, other_forge, tmp_path):
    forge, other = project.forge, Project(other_forge, tmp_path, {"model.py": MODEL})
    forge.server.requests.clear()
    other_forge.server.requests.clear()
    both = (*AS_JSON, other.url, project.url)
    tokens = {"AMPFIX_TOKEN": forge.token, "GITLAB_TOKEN": forge.token}
    assert outcomes(ampfix(*both, **tokens)) == ["failed", "failed"]
    assert forge.server.requests == []

    both += ("--api-url", f"{forge.server.url}/api/v4")
    run = ampfix(*both, **tokens)
    assert (outcomes(run), other_forge.server.requests) == (["failed", "opened"], [])
    variable = f"AMPFIX_TOKEN_127_0_0_1_{other_forge.server.port}"
    assert f"set {variable}" in run.stderr

    run = ampfix(*both, **tokens, **{variable: other_forge.token})
    assert outcomes(run) == ["opened", "unchanged"]
    sent = {request.headers["Authorization"] for request in other_forge.server.requests}
    basic = b64encode(f"x-access-token:{other_forge.token}".encode()).decode()
    assert sent == {f"Bearer {other_forge.token}", f"Basic {basic}"}


@pytest.mark.parametrize("api", [True, False], ids=["api", "git"])
def test_the_token_does_not_follow_a_redirect(project, forge, api):
    git(".", "config", "--global", f"http.{forge.server.url}.followRedirects", "true")
    with Server() as elsewhere:
        forge.server.fail(
            lambda request: request.is_api == api,
            lambda request: Reply(302, headers={"Location": elsewhere.url + request.target}),
        )
        assert "give its new address" in project.error()
        assert elsewhere.requests == []


def test_the_token_is_in_no_argument_file_or_message(project, forge, tmp_path, monkeypatch):
    git(".", "config", "--global", "credential.helper", "store")
    git(".", "config", "--global", "http.extraHeader", "Authorization: Basic c3RhbGU=")
    log = tmp_path / "git.log"
    script(tmp_path / "bin/git", f'echo "$@" >>{log}; exec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def echo(request):
        header = request.headers["Authorization"]
        return Reply(400, header.encode(), {"Content-Type": "text/plain"})

    forge.server.fail(lambda request: "git-receive-pack" in request.target, echo)
    assert "Basic ***" in project.error()
    monkeypatch.setenv("GIT_TRACE_CURL", str(tmp_path / "curl.log"))
    monkeypatch.setenv("GIT_TRACE_REDACT", "0")
    assert project.outcome() == "opened"
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"--force-with-lease" in written and b"Authorization: Basic <redacted>" in written
    assert forge.token.encode() not in written
    assert b64encode(f"x-access-token:{forge.token}".encode()) not in written


def test_a_repository_can_choose_rules_but_run_nothing(project, tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    touch = f"open({str(ran)!r}, 'w')\n"
    code = dict.fromkeys(["setup.py", "sitecustomize.py", "conftest.py", "rules.py"], touch)
    project.commit({**code, "data.py": DATA, "ampfix.toml": 'ignore = ["pin-output"]'})
    hooks = tmp_path / "hooks"
    for hook in ("pre-push", "post-checkout", "reference-transaction", "post-index-change"):
        script(hooks / hook, f"touch {ran}")
    project.git("config", "core.hooksPath", hooks)
    project.git("config", "core.fsmonitor", hooks / "pre-push")
    before = {file: file.read_bytes() for file in project.work.rglob("*") if file.is_file()}
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(project.work / ".git"))  # As it is inside a git hook.
        assert project.outcome() == "opened"
    assert not ran.exists()
    assert before == {file: file.read_bytes() for file in project.work.rglob("*") if file.is_file()}
    project.git("config", "--unset", "core.hooksPath")
    project.git("config", "--unset", "core.fsmonitor")
    assert project.changed() == ["data.py"]

    with Server() as elsewhere:
        for line, words in [
            ('plugins = ["rules.py"]', "only --plugin can name one"),
            (f'api-url = "{elsewhere.url}"', "unknown key 'api-url'"),
        ]:
            project.commit({"ampfix.toml": line})
            assert words in project.error()
        assert elsewhere.requests == [] and not ran.exists()


def test_a_plugin_from_the_command_line_adds_its_fixes(new_project):
    project = new_project({"a.py": "old_name = 1\n"})
    Path("rename.py").write_text(
        "import libcst\n"
        "class Rename(libcst.CSTTransformer):\n"
        "    def leave_Name(self, original, updated):\n"
        "        return updated.with_changes(value=updated.value.replace('old', 'new'))\n"
    )
    assert (project.outcome("--plugin", "rename.py"), project.changed()) == ("opened", ["a.py"])


def test_an_ssh_remote_is_reached_by_ssh_without_the_token(project, forge, tmp_path, monkeypatch):
    """The `ssh` here runs git's server side in the forge's folder, and connects to nothing."""
    serve_git = f'env >>{tmp_path}/env; cd {forge.folder} && exec sh -c "git ${{2#git-}}"'
    monkeypatch.setenv("GIT_SSH_COMMAND", script(tmp_path / "bin/ssh", serve_git))
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    project.git("remote", "set-url", "origin", f"git@127.0.0.1:{project.name}.git")
    assert project.outcome("--api-url", f"{forge.server.url}/api/v4") == "opened"
    assert all(request.is_api for request in project.requests)
    assert forge.token not in (tmp_path / "env").read_text()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_with_a_private_authority(new_project, forge, tmp_path, monkeypatch):
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), check=True, capture_output=True)
    forge.server.use_tls("cert.pem", "key.pem")
    monkeypatch.setenv("GIT_SSL_CAINFO", str(tmp_path / "cert.pem"))
    project = new_project({"model.py": MODEL})
    assert "set SSL_CERT_FILE" in project.error() and project.requests == []
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert project.outcome() == "opened" and project.row["url"].startswith("https://")


def test_a_remote_on_disk_needs_only_the_api(project, forge):
    api = ("--api-url", f"{forge.server.url}/api/v4")
    project.git("config", f"url.{forge.folder}.insteadOf", forge.server.url)
    assert project.outcome(*api) == "opened"
    assert all(request.is_api for request in project.requests)
    run = ampfix(*AS_JSON, "--dry-run", *api, forge.folder / f"{project.name}.git")
    assert outcomes(run) == ["dry-run"]


def test_a_stalled_transfer_is_tried_again(project, forge, monkeypatch):
    monkeypatch.setattr(clone, "_STALL_SECONDS", 2)
    retried = threading.Event()
    forge.server.fail(
        lambda request: not request.is_api, lambda request: retried.wait() and HANG_UP
    )
    forge.server.fail(
        lambda request: not request.is_api, lambda request: retried.set() or Reply(503)
    )
    assert project.outcome() == "opened"


def test_a_commit_pushed_during_the_run_is_not_overwritten(project, forge):
    assert project.outcome() == "opened"
    project.commit({})
    project.switch(BRANCH)

    def push_first(request):
        project.commit({"notes.txt": "Mine."})
        return forge.server.answer(request)

    forge.server.fail(lambda request: "git-receive-pack" in request.target, push_first)
    assert "moved while ampfix was working" in project.error()
    assert project.tip() == project.git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    ("moment", "theirs", "outcome", "words"),
    [
        ("push", [], "unchanged", "pushed the same fixes first"),
        ("push", ["--ignore", "pin-output"], "failed", "pushed other fixes"),
        ("push the same commit", [], "unchanged", "pushed the same fixes first"),
        ("open", [], "unchanged", "opened it first"),
        ("open at once", [], "unchanged", "opened it first"),
    ],
)
def test_the_loser_of_a_race_says_so(project, forge, monkeypatch, moment, theirs, outcome, words):
    project.commit({"data.py": DATA})
    if moment == "open at once":
        monkeypatch.setattr(forge, "_twin", lambda *_: False)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "@1700000000 +0000")

    def overtake(request):
        environ = os.environ | {"AMPFIX_TOKEN": forge.token}
        if moment != "push the same commit":
            environ["GIT_COMMITTER_DATE"] = "@1700000001 +0000"
        subprocess.run([*AMPFIX, *AS_JSON, project.url, *theirs], env=environ, check=True)
        return forge.server.answer(request)

    forge.server.fail(lambda r: r.writes if "push" in moment else r.opens_pull, overtake)
    [row] = json.loads(project.run("--format", "json").stdout)["repositories"]
    assert row["outcome"] == outcome and f"another ampfix run {words}" in row["detail"]
    assert row["url"].endswith("/1") and project.states().count("open") == 1
    assert project.outcome(*theirs) == "unchanged"


def test_a_decline_holds_for_its_own_base_only(project, forge):
    project.git("push", "--quiet", "origin", "HEAD:refs/heads/release")
    assert project.outcome("--base", "release") == "opened"
    forge.close(project.name, 1)
    assert project.outcome() == "opened"
    forge.merge(project.name, 2)
    assert project.outcome("--base", "release") == "declined"


def test_closing_an_edited_request_declines_it_while_its_branch_stays(project, forge):
    assert project.outcome() == "opened"
    project.switch(BRANCH)
    project.commit({"notes.txt": "Mine."})
    forge.close(project.name, 1)
    assert project.outcome() == "declined"


@pytest.mark.parametrize(("command", "version", "needed"), [("pr", 30, 31), ("migrate", 19, 20)])
def test_an_old_git_is_named_as_the_cause(project, monkeypatch, command, version, needed):
    monkeypatch.setattr(Git, "version_info", (2, version, 2))
    options = ["--forge", "gitlab"] * (command == "pr")
    run = ampfix(command, *options, project.work, AMPFIX_TOKEN=project.forge.token)
    assert run.exit_code == 2 and f"git 2.{version} is too old" in run.stderr
    assert f"install git 2.{needed} or later" in run.stderr


@pytest.mark.parametrize(("own_commit", "outcome"), [(False, "opened"), (True, "edited")])
def test_a_branch_from_migrate_is_taken_over_unless_it_hides_a_commit(project, own_commit, outcome):
    git(".", "config", "--global", "user.name", "Test User")
    git(".", "config", "--global", "user.email", "user@example.invalid")
    if own_commit:
        project.commit({"notes.txt": "Only on the branch."}, push=False)
    assert ampfix("migrate", project.work).exit_code == 0
    project.git("push", "--quiet", "origin", BRANCH)
    project.switch("main")
    project.commit({"data.py": DATA})
    before = project.tip()
    assert (project.outcome(), project.tip() == before) == (outcome, own_commit)


def test_a_base_that_was_force_pushed_is_followed(project):
    assert project.outcome() == "opened"
    project.commit({"data.py": DATA}, "--amend", "--message", "Start again")
    assert (project.outcome(), project.changed()) == ("updated", ["data.py", "model.py"])


def test_a_description_is_caught_up_after_a_fault_but_a_persons_own_is_kept(project, forge):
    assert project.outcome() == "opened"
    project.commit({"data.py": DATA})
    forge.server.fail(lambda request: request.method == "PUT", Reply(500), times=5)
    assert "gave up after 5 tries" in project.error()
    assert (project.outcome(), len(project.writes)) == ("updated", 1)
    assert "data.py" in project.pulls()[0].body

    forge.describe(project.name, 1, "My own words.")
    project.commit({"data.py": ""})
    assert (project.outcome(), project.pulls()[0].body) == ("updated", "My own words.")
    project.commit({"model.py": ""})
    assert project.outcome() == "closed" and "My own words." in project.pulls()[0].body


def test_unsafe_fixes_stay_out_beside_a_declined_change(project, forge):
    assert project.outcome() == "opened"
    forge.close(project.name, 1)
    unknown = (
        "import numpy as np\nimport torch\nx = torch.from_numpy(np.load('x.npy')) + torch.rand(3)\n"
    )
    project.commit({"load.py": unknown})
    assert project.outcome() == "declined"
    assert (project.outcome("--unsafe"), project.changed()) == ("opened", ["load.py"])


@pytest.mark.parametrize("fake", [FakeGitLab, pytest.param(FakeGitHub, marks=pytest.mark.tools)])
def test_a_forks_branch_of_the_same_name_is_not_ours(new_project, tmp_path, fake):
    forge = fake(tmp_path)
    with forge.server:
        project = Project(forge, tmp_path, {"model.py": MODEL})
        for number, state in enumerate(["closed", "open"], 1):
            fork = Pull(number, BRANCH, "main", "Theirs", None, state=state, from_fork=True)
            forge.projects[project.name].append(fork)
        assert project.outcome() == "opened" and project.row["url"].endswith("/3")


@pytest.mark.tools
def test_githubs_own_refusals_say_what_to_do(new_project, tmp_path):
    forge = FakeGitHub(tmp_path)
    actions = {"message": "GitHub Actions is not permitted to create or approve pull requests."}
    with forge.server:
        project = Project(forge, tmp_path, {"model.py": MODEL})
        for reply, advice in [
            (forge.invalid("Draft pull requests are not supported here."), "drop --draft"),
            (Reply(403, actions), "Workflow permissions"),
            (Reply(403, {"message": "Resource not accessible"}), "contents and pull requests"),
        ]:
            forge.server.fail(lambda request: request.opens_pull, reply)
            assert advice in project.error("--draft")


def test_a_sha256_repository(forge, new_project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        project = new_project({"model.py": MODEL})
    assert (project.outcome(), len(project.tip())) == ("opened", 64)


def test_bad_input_gets_one_line_and_nothing_is_written(project, forge):
    project.git("push", "--quiet", "origin", "HEAD:refs/heads/ampfix")
    for arguments, words in [
        ([], f"cannot have {BRANCH} beside ampfix"),
        (["--branch", "main"], "would overwrite main"),
        (["--branch", "a b"], "not a valid branch name"),
        (["--select", "pin-outptu"], "did you mean 'pin-output'"),
        (["--remote", "upstream"], "pick one of origin"),
        (["--api-url", "host:api"], "must start with https://"),
        (["--repos-file", "nowhere"], "nowhere"),
    ]:
        assert words in project.error(*arguments)
        assert project.writes == []
    forge.server.fail(lambda request: request.is_api, Reply(200, []))
    assert "check --forge and --api-url" in project.error()
    git(".", "init", "--quiet", "lonely")
    for arguments, words in [
        ([], "not a git repository"),
        (["lonely"], "has no remote"),
        ([project.url], "add --forge"),
        ([project.url, "--forge", "gitlab"], "set AMPFIX_TOKEN or GITLAB_TOKEN"),
        (["--repos-file", os.devnull], "lists no repositories"),
    ]:
        run = ampfix("pr", *arguments)
        assert (run.exit_code, run.output.count("\n")) == (2, 1) and words in run.stderr
