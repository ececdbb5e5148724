"""Running `ampfix verify`, or one run of it, on files that a test writes."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import pytest

from ampfix.sources.discovery import discover
from ampfix.verify.journal_reader import read_run
from ampfix.verify.launcher import Launcher, RunPlan
from ampfix.verify.observed_dtypes import observations
from ampfix.verify.positions import ExecutedFiles
from ampfix.verify.program import Program
from ampfix.verify.verifier import Limits, Verifier

AMPFIX = [sys.executable, "-c", "from ampfix.cli.main import main; main()"]


def need(*modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"{module} is not installed; it comes with the `frameworks` extra")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text).lstrip("\n"), encoding="utf-8")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ampfix(folder, *arguments):
    # Tiny models gain nothing from threads, and lose much to them on a busy machine.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [*AMPFIX, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def verify(folder, *arguments):
    """The JSON report, with its runs by name too. The exit status must match the verdict."""
    options = ["--python", sys.executable, "--format", "json", "--no-timing"]
    done = ampfix(folder, "verify", *options, *arguments)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    assert [run["name"] for run in report["runs"]] == ["original", "migrated", "mixed"]
    return report | {run["name"]: run for run in report["runs"]}


def encoded(files):
    return {path: dedent(text).lstrip("\n").encode() for path, text in files.items()}


@contextmanager
def verifier(folder, *command, precision="bfloat16", **limits):
    """The library's entry point, for a program in `folder`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("OMP_NUM_THREADS", "1")
        program = Program.of(command, sys.executable)
        with Verifier(program, discover([folder]), Limits(**limits), precision) as opened:
            yield opened
        if opened.output:
            shutil.rmtree(opened.output)


def shadowed(opened):
    """One run with shadows, and no float32 run beside it."""
    return opened._run("mixed", RunPlan(opened.limits.steps, shadows=True))


def probe(
    folder, *command, python=sys.executable, timeout=300, steps=1000, overrides=None, **program
):
    """One run from `folder`, and the dtypes that it saw."""
    workspace, overrides = discover([folder]), encoded(overrides or {})
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as scratch:
        patch.chdir(folder)
        chosen = replace(Program.of(command, python), **program)
        with Launcher(chosen, workspace, Path(scratch), timeout) as launcher:
            outcome = launcher.run(RunPlan(steps, overrides))
    files = ExecutedFiles(workspace, overrides)
    return read_run("run", outcome, files, steps), observations([(outcome.events, files)])


def printed(run, label):
    """What the program printed as JSON after `label`."""
    lines = [line for line in run.printed.splitlines() if line.startswith(label)]
    assert lines, run.printed
    return json.loads(lines[-1].removeprefix(label))


def line_of(text, part):
    return next(
        n for n, line in enumerate(dedent(text).lstrip("\n").splitlines(), 1) if part in line
    )
