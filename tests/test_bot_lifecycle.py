"""The same scenarios on a real Gitea, and on stand-ins for GitHub and GitLab."""

import os
import re
import signal
import subprocess
import sys

import pytest
from bot_project import BRANCH, DATA, FIXED_MODEL, MODEL, projects, serve
from forge_gitea import wait_for
from forge_server import HANG_UP, Reply

from ampfix import api
from ampfix.git.commits import build_commits
from ampfix.git.repository import Repository

NEEDS_TOOLS = [pytest.param(kind, marks=pytest.mark.tools) for kind in ("gitea", "github")]


@pytest.fixture(scope="module", params=[*NEEDS_TOOLS, "gitlab"])
def forge(request, tmp_path_factory):
    yield from serve(request.param, tmp_path_factory.mktemp("forge"))


@pytest.fixture
def new_project(forge, monkeypatch, tmp_path):
    yield from projects(forge, monkeypatch, tmp_path, waits=forge.kind == "gitea")


def opens_pull(request):
    return request.opens_pull


def test_one_request_is_opened_kept_up_to_date_and_closed(new_project):
    project = new_project({"model.py": FIXED_MODEL})
    assert (project.outcome(), project.writes) == ("no-fixes", [])

    project.commit({"model.py": MODEL})
    project.commit({"unpushed.py": DATA}, push=False)
    options = ("--draft", "--label", "amp,help wanted")
    assert project.outcome(*options) == "opened"
    [pull] = project.pulls()
    assert (pull.branch, pull.base, pull.draft) == (BRANCH, "main", True)
    assert pull.labels == ["amp", "help wanted"]
    assert f"/{project.tip('main')}/model.py#L3)" in pull.body
    assert project.changed() == ["model.py"]
    assert project.git("show", f"origin/{BRANCH}:model.py") == FIXED_MODEL.strip()
    url = project.row["url"]
    assert url.startswith(project.url.removesuffix(".git")) and url.endswith("/1")
    assert (project.outcome(*options), project.writes) == ("unchanged", [])

    project.git("reset", "--quiet", "--hard", "origin/main")
    project.commit({})
    assert (project.outcome(), project.changed()) == ("updated", ["model.py"])

    project.commit({"data.py": DATA})
    assert (project.outcome(), project.changed()) == ("updated", ["data.py", "model.py"])
    [pull] = project.pulls()
    assert "data.py#L4" in pull.body and pull.draft
    assert (project.outcome("--ignore", "pin-output"), project.changed()) == (
        "updated",
        ["data.py"],
    )

    project.commit({"model.py": FIXED_MODEL, "data.py": ""})
    assert (project.outcome(), project.row["url"]) == ("closed", url)
    assert (project.states(), project.tip()) == (["closed"], "")
    assert (project.outcome(), project.writes) == ("no-fixes", [])

    project.commit({"model.py": MODEL})
    assert (project.outcome(), project.states()) == ("opened", ["closed", "open"])


def test_a_persons_commits_are_never_overwritten(new_project):
    project = new_project({"model.py": MODEL})
    assert project.outcome() == "opened"
    own = project.tip()
    project.commit({"data.py": DATA})
    project.switch(BRANCH)
    for files, options in [
        ({"model.py": f"{FIXED_MODEL}# Checked.\n"}, ["--amend", "--no-edit"]),
        ({}, ["--amend", "--message", "Say it better"]),
        ({"notes.txt": "Mine."}, []),
    ]:
        project.git("reset", "--quiet", "--hard", own)
        project.commit(files, *options)
        assert (project.outcome("--recreate"), project.writes) == ("edited", [])
        assert project.git("rev-parse", "HEAD")[:7] in project.row["detail"]

    project.switch("main")
    project.commit({"model.py": FIXED_MODEL, "data.py": ""})
    assert (project.outcome(), project.writes, project.states()) == ("edited", [], ["open"])


def test_a_repair_that_was_pushed_to_the_branch_is_left_alone(new_project):
    project = new_project({"model.py": MODEL, "data.py": DATA})
    project.git("config", "user.name", "Test")
    project.git("config", "user.email", "test@example.com")
    change_sets = api.analyse([project.work / "model.py"]).result.change_sets
    [made] = build_commits(Repository(project.work), "HEAD", change_sets, is_repair=True)
    project.git("push", "--quiet", "origin", f"{made.id}:refs/heads/{BRANCH}")
    assert (project.outcome(), project.writes, project.tip()) == ("edited", [], made.id)


def test_a_declined_change_is_not_raised_again_unless_asked(new_project, forge):
    project = new_project({"model.py": MODEL})
    assert project.outcome() == "opened"
    forge.close(project.name, 1)
    project.git("push", "--quiet", "--delete", "origin", BRANCH)
    project.commit({"model.py": f"# The line moves.\n{MODEL}"})
    assert (project.outcome(), project.writes) == ("declined", [])

    project.commit({"data.py": DATA})
    assert (project.outcome(), project.changed()) == ("opened", ["data.py"])
    assert "## Declined earlier" in project.pulls()[1].body
    forge.close(project.name, 2)

    assert (project.outcome("--recreate"), project.changed()) == ("opened", ["data.py", "model.py"])
    assert (project.outcome(), project.writes) == ("unchanged", [])
    assert project.states() == ["closed", "closed", "open"]
    assert any(request.query.get("page") == "2" for request in project.requests)


def test_deleting_an_edited_branch_hands_it_back_and_declines_nothing(new_project):
    project = new_project({"model.py": MODEL})
    assert project.outcome() == "opened"
    project.switch(BRANCH)
    project.commit({"notes.txt": "Mine."})
    wait_for(lambda: project.pulls()[0].head == project.tip(), "the forge to see the push")
    project.git("push", "--quiet", "--delete", "origin", BRANCH)
    wait_for(lambda: project.states() == ["closed"], "the forge to close the request")
    assert (project.outcome(), project.changed()) == ("opened", ["model.py"])
    assert (project.outcome(), project.states()) == ("unchanged", ["closed", "open"])


def test_after_a_merge_new_hazards_get_a_new_request(new_project, forge):
    project = new_project({"model.py": MODEL})
    assert project.outcome() == "opened"
    project.switch(BRANCH)
    project.commit({"notes.txt": "Mine."})
    forge.merge(project.name, 1)
    assert (project.outcome(), project.writes) == ("no-fixes", [])
    project.switch("main")
    project.commit({"data.py": DATA})
    assert (project.outcome(), project.changed()) == ("opened", ["data.py"])
    assert project.states() == ["merged", "open"]


def test_a_run_killed_after_its_push_is_completed_by_the_next(new_project, forge, tmp_path):
    project = new_project({"model.py": MODEL})
    (scratch := tmp_path / "scratch").mkdir()
    forge.server.fail(opens_pull, lambda request: process.kill())
    process = subprocess.Popen(
        [sys.executable, "-m", "ampfix", "pr", "--forge", forge.kind],
        cwd=project.work,
        env=os.environ | {"AMPFIX_TOKEN": forge.token, "TMPDIR": str(scratch)},
    )
    assert process.wait() == -signal.SIGKILL
    pushed = project.tip()
    assert pushed and project.pulls() == []
    left = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert any(scratch.iterdir()) and not any(forge.token.encode() in data for data in left)

    assert project.outcome() == "opened"
    assert (project.states(), project.tip(), len(project.writes)) == (["open"], pushed, 1)


def test_faults_are_retried_without_making_a_duplicate(new_project, forge):
    project = new_project({"model.py": MODEL})
    server = forge.server
    server.fail(lambda request: request.is_api, Reply(429, headers={"Retry-After": 0}))
    server.fail(lambda request: not request.is_api, Reply(503))
    server.lose_reply(lambda request: request.path.endswith("/git-receive-pack"), Reply(502))
    server.fail(opens_pull, Reply(502))
    server.lose_reply(opens_pull, HANG_UP)
    assert (project.outcome(), project.states()) == ("opened", ["open"])
    assert sum(map(opens_pull, project.requests)) == 2

    # The list lags behind, so only the forge's refusal shows that the request exists.
    server.fail(lambda request: "state" in request.query, Reply(200, []))
    project.outcome()
    assert any(map(opens_pull, project.requests))
    assert project.row["url"].endswith("/1") and project.states() == ["open"]


def test_refusals_say_what_to_do(new_project, forge):
    project = new_project({"model.py": MODEL})
    assert "rejects the token in AMPFIX_TOKEN" in project.error(token="0" * 40)
    assert "set a valid token" in project.error("--dry-run", token="0" * 40)
    assert "grant write access" in project.error(token=forge.reader_token)
    assert "no branch nowhere; name the base with --base" in project.error("--base", "nowhere")
    forge.protect(project.name, BRANCH)
    assert "the branch is protected; let this account push" in project.error()
    assert (project.pulls(), project.tip()) == ([], "")
    assert project.outcome("--branch", "amp") == "opened"


def test_another_base_of_a_renamed_repository(new_project, forge):
    project = new_project({"model.py": MODEL})
    project.git("switch", "--quiet", "--create", "release/1")
    project.commit({"data.py": DATA})
    project.name = forge.rename(project.name, f"{project.work.name}-new")
    assert project.outcome("--base", "release/1") == "opened"
    assert [pull.base for pull in project.pulls()] == ["release/1"]
    assert "is open against release/1" in project.error()
    project.git("remote", "set-url", "origin", f"{forge.server.url}/{project.name}.git")
    assert project.changed("release/1") == ["data.py", "model.py"]


@pytest.mark.tools
@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_gitea_finds_no_mention_or_markup_in_a_files_name(new_project, forge):
    name = f"@{forge.owner} #1 **a** `b` [c](d) <i> :tada:\n@{forge.owner} .py"
    project = new_project({name: MODEL})
    assert project.outcome() == "opened"

    def render(text):
        request = {"Text": text, "Mode": "comment", "Context": f"/{project.name}"}
        return forge.call("POST", "/markdown", request).raise_for_status().text

    active = re.compile(r'class="(?:mention|ref-issue|emoji)|<strong>a<|<i>|/d"')
    assert len(active.findall(render(name))) >= 5
    page = render(project.pulls()[0].body)
    assert f"@{forge.owner}" in page and not active.search(page)
    link = re.search(r'href="[^"]*/src/commit/(\w+)/([^"#]+)#L3"', page)
    raw = forge.call("GET", f"/repos/{project.name}/raw/{link[2]}?ref={link[1]}")
    assert raw.text == MODEL
