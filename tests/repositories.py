"""Real folders and git repositories for tests, and the `ampfix` command run in them."""

import os
import subprocess
import sys

import pytest

AMPFIX = [sys.executable, "-P", "-m", "ampfix"]

MODEL = """\
import keras
from keras import layers

model = keras.Sequential([layers.Dense(8), layers.Dense(2, activation="softmax")])
model.compile(loss="mse")
"""
PINNED = MODEL.replace('"softmax"', '"softmax", dtype="float32"')
DATA = """\
import numpy as np
import torch

net = torch.nn.Linear(3, 1)
net(torch.from_numpy(np.random.rand(4, 3)))
"""
CAST = DATA.replace("3)))", "3)).float())")
UNKNOWN = """\
import numpy as np
import torch

print(torch.from_numpy(np.load("x.npy")) + torch.rand(3))
"""


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path_factory):
    """Git with an identity and nothing else of the machine's; no wishes about colour."""
    for name in [*os.environ]:
        if name.startswith("GIT_") or name in ("EMAIL", "NO_COLOR", "FORCE_COLOR", "COLUMNS"):
            monkeypatch.delenv(name)
    settings = tmp_path_factory.mktemp("home") / "gitconfig"
    settings.write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def git(folder, *args, stdin=None):
    done = subprocess.run(["git", *args], cwd=folder, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).removesuffix("\n")


def commit(folder, files, message="Change"):
    git(write(folder, files), "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files, *options):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-qb", "main", *options)
    commit(folder, files, "Start")
    return folder


def state(folder):
    """Every byte of the work tree, the index and HEAD."""
    files = [file for file in folder.rglob("*") if ".git" not in file.relative_to(folder).parts]
    files += [folder / ".git" / "index", folder / ".git" / "HEAD"]
    return {file: file.read_bytes() for file in files if file.is_file()}


def ampfix(folder, *args, stdin=""):
    """The finished command, with its output as text; `patch` holds the bytes of stdout."""
    done = subprocess.run([*AMPFIX, *args], cwd=folder, input=stdin.encode(), capture_output=True)
    done.patch = done.stdout
    done.stdout, done.stderr = os.fsdecode(done.stdout), os.fsdecode(done.stderr)
    assert "Traceback" not in done.stderr, done.stderr
    return done
