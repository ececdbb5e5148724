"""A repository on a test forge, a person's checkout of it, and `ampfix pr` pointed at it."""

import json
import os
import secrets
from base64 import b64encode

import pytest
from click.testing import CliRunner
from forge_fakes import FakeGitHub, FakeGitLab, git
from forge_gitea import running_gitea

from ampfix.cli.main import main
from ampfix.forges import retry

BRANCH = "ampfix/mixed-precision"
MODEL = """\
import keras

model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dense(1)])
model.compile(loss="mse")
"""
FIXED_MODEL = MODEL.replace("Dense(1)", 'Dense(1, dtype="float32")')
DATA = """\
import numpy as np
import torch

x = torch.from_numpy(np.random.rand(3))
y = torch.nn.Linear(3, 1)(x)
"""
TRAIN = """\
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2)).to(device)
x, y = torch.randn(32, 8, device=device), torch.arange(32, device=device) % 2
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(50):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
"""
_AMBIENT = (
    "AMPFIX_TOKEN",
    "GIT_",
    "GITHUB_",
    "GH_",
    "GITLAB_",
    "GITEA_",
    "FORGEJO_",
    "CI_",
    "XDG_",
)


def isolate(monkeypatch, folder):
    """No token, proxy, CI server or git setting of whoever runs the tests has any effect."""
    for name in list(os.environ):
        if name.startswith(_AMBIENT) or name.lower().endswith("_proxy") or name == "EMAIL":
            monkeypatch.delenv(name)
    (folder / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.chdir(folder)


def ampfix(*arguments, **environ):
    return CliRunner().invoke(main, [*map(str, arguments)], env=environ, catch_exceptions=False)


def outcomes(run):
    return [row["outcome"] for row in json.loads(run.stdout)["repositories"]]


class Project:
    def __init__(self, forge, folder, files):
        self.forge = forge
        self.name = forge.create(f"repo-{secrets.token_hex(4)}")
        self.url = f"{forge.server.url}/{self.name}.git"
        self.work = folder / self.name.rpartition("/")[2]
        git(folder, "init", "--quiet", "--initial-branch=main", self.work)
        self.git("remote", "add", "origin", self.url)
        if files:
            self.commit(files)

    def git(self, *arguments):
        basic = b64encode(f"user:{self.forge.token}".encode()).decode()
        return git(self.work, "-c", f"http.extraHeader=Authorization: Basic {basic}", *arguments)

    def commit(self, files, *options, push=True):
        for name, text in files.items():
            (self.work / name).parent.mkdir(exist_ok=True)
            (self.work / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", *(options or ["--message", "Work"]))
        if push:
            self.git("push", "--quiet", "--force", "origin", "HEAD")

    def switch(self, branch):
        self.git("fetch", "--quiet")
        self.git("switch", "--quiet", "--force-create", branch, f"origin/{branch}")

    def tip(self, branch=BRANCH):
        return self.git("ls-remote", "origin", f"refs/heads/{branch}").partition("\t")[0]

    def changed(self, base="main"):
        """The files in which the bot's branch differs from `base`, which it must start from."""
        self.git("fetch", "--quiet")
        self.git("merge-base", "--is-ancestor", f"origin/{base}", f"origin/{BRANCH}")
        return self.git("diff", "--name-only", f"origin/{base}", f"origin/{BRANCH}").split()

    def pulls(self):
        return self.forge.pulls(self.name)

    def states(self):
        return [pull.state for pull in self.pulls()]

    def run(self, *arguments, token=None):
        """Run the bot. `writes` are then the requests by which it changed something."""
        token = token or self.forge.token
        requests = self.forge.server.requests
        requests.clear()
        run = ampfix("pr", "--forge", self.forge.kind, self.work, *arguments, AMPFIX_TOKEN=token)
        self.requests = list(requests)
        self.writes = [request for request in requests if request.writes]
        assert token not in run.output
        return run

    def outcome(self, *arguments):
        run = self.run("--format", "json", *arguments)
        assert run.exit_code == 0, run.output
        [self.row] = json.loads(run.stdout)["repositories"]
        return self.row["outcome"]

    def error(self, *arguments, token=None):
        run = self.run(*arguments, token=token)
        assert run.exit_code == 2, run.output
        [line] = run.stderr.splitlines()
        return line


def serve(kind, folder):
    """For a fixture to yield from."""
    if kind == "gitea":
        with running_gitea() as forge:
            yield forge
    else:
        forge = {"github": FakeGitHub, "gitlab": FakeGitLab}[kind](folder)
        with forge.server:
            yield forge


def projects(forge, monkeypatch, folder, *, waits=False):
    """For a fixture to yield from: a maker of projects. A fault in the server fails the test."""
    isolate(monkeypatch, folder)
    if not waits:
        monkeypatch.setattr(retry, "sleep", lambda seconds: None)
    yield lambda files: Project(forge, folder, files)
    server = forge.server
    unused, errors = server.faults, server.errors
    server.faults, server.errors = [], []
    if errors or unused:
        pytest.fail(f"errors in the server: {errors}; faults that were never met: {unused}")
