"""The commands in a real pseudo-terminal of 80 columns: colour, layout, progress and review."""

import io
import os
import re
import shutil
import signal

import pexpect
import pyte
import pytest
from repositories import (
    AMPFIX,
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
from saved_forms import jupyter

from ampfix.api import DEFAULT_BRANCH

PROJECT = {"model.py": MODEL, "a.py": DATA, "b.py": DATA, "c.py": UNKNOWN}
PROMPT = r"Make this (UNSAFE )?fix \[y,n,a,d,q,\?\]\? "
COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Terminal:
    def __init__(self, folder, *args, **environment):
        self.child = pexpect.spawn(
            AMPFIX[0],
            [*AMPFIX[1:], *map(str, args)],
            cwd=folder,
            env=os.environ | {"TERM": "xterm"} | environment,
            dimensions=(24, 80),
            encoding="utf-8",
            timeout=60,
            # A test run that a shell starts in the background inherits an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.child.logfile_read = self.log = io.StringIO()

    def answer(self, *keys):
        for key in keys:
            self.child.expect(PROMPT)
            self.child.send(key)
        return self

    def finish(self, status=0):
        """All that was written to the terminal."""
        self.child.expect(pexpect.EOF)
        self.child.close()
        assert self.child.exitstatus == status, self.log.getvalue()
        return self.log.getvalue()


def screen(output):
    """What is left to be seen."""
    display = pyte.Screen(80, 300)
    pyte.Stream(display).feed(output)
    return "\n".join(line.rstrip() for line in display.display).rstrip()


def changed(folder):
    return git(folder, "diff", "--name-only", "main", DEFAULT_BRANCH).split()


@pytest.fixture
def folder(tmp_path):
    return repository(tmp_path / "repo", PROJECT)


@pytest.mark.parametrize(
    ("command", "status"),
    [("check", 1), ("diff --stat", 0), ("migrate", 0), ("rules", 0), ("migrate --help", 0)],
)
def test_output_fits_80_columns_and_colour_is_optional(folder, command, status):
    write(folder, {f"old/{'long-' * 8}{n}.py": "print 1" for n in range(12)})
    plain = Terminal(folder, *command.split(), NO_COLOR="1").finish(status)
    assert not COLOUR.search(plain)
    assert len(plain.splitlines()) > 5
    assert not [
        line for line in re.split(r"[\r\n]", plain) if len(line) > 80 and "\x1b" not in line
    ]


def test_diff_is_coloured_and_shows_notebooks_by_cell(tmp_path):
    files = {
        "n.ipynb": jupyter("!ls", DATA),
        "gbk.py": f"# coding: gbk\n{DATA}# 中\x1b\n".encode("gbk"),
    }
    output = Terminal(write(tmp_path, files), "diff").finish()
    assert "\x1b[32m+" in output
    assert "\x1b[7m" in output
    shown = COLOUR.sub("", output)
    assert "--- n.ipynb:cell 2\r\n" in shown
    assert shown.count(f"\n+{CAST.splitlines()[-1]}\r\n") == 2
    assert " # 中\\x1b\r\n" in shown


def test_a_long_run_shows_a_progress_bar_and_clears_it(folder, tmp_path):
    plugin = "import time\nfrom ampfix.rule import Rule\n"
    plugin += "RULE = Rule('slow', 'Wait.', lambda project, module: time.sleep(0.3))\n"
    path = write(tmp_path, {"slow.py": plugin}) / "slow.py"
    output = Terminal(folder, "check", "--plugin", path).finish(1)
    assert re.search(r"\d+%", output)
    assert "%" not in screen(output)
    assert "%" not in ampfix(folder, "check", "--plugin", path).stderr


def test_the_progress_bar_appears_during_one_long_step(folder, tmp_path):
    plugin = """import time
from ampfix.rule import Rule
def wait(repository):
    time.sleep(1.5)
    return ()
RULE = Rule("slow", "Wait.", lambda project, module: (), survey=wait, triggers=("absent",))
"""
    path = write(tmp_path, {"slow.py": plugin}) / "slow.py"
    output = Terminal(folder, "check", "--plugin", path, "--select", "slow").finish()
    assert re.search(r"slow .*0%", output)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("{folder}", r"git ls-remote"),
        ("ssh://git@127.0.0.1{folder}", r"git ls-remote, over SSH\S*\r\n"),
    ],
)
def test_the_bot_shows_that_it_waits_for_the_remote(folder, tmp_path, url, shown):
    """Over SSH no bar is drawn, as it would erase a question for a passphrase."""
    slow = f'case "$*" in *ls-remote*) sleep 1.5;; esac; exec {shutil.which("git")} "$@"'
    programs = write(tmp_path / "bin", {"git": f"#!/bin/sh\n{slow}\n"})
    (programs / "git").chmod(0o755)
    output = Terminal(
        *(folder, "pr", "--dry-run", "--forge", "gitea", url.format(folder=folder)),
        PATH=f"{programs}{os.pathsep}{os.environ['PATH']}",
        GIT_SSH_COMMAND='sh -c "$2" #',
        GIT_SSH_VARIANT="simple",
    ).finish()
    assert re.search(shown, output)
    assert bool(re.search(r"git ls-remote .*━", output)) == ("ssh" not in url)


def test_review_shows_the_reason_the_evidence_and_the_diff(folder):
    shown = screen(Terminal(folder, "migrate", "-i").answer("n", "y", "n", "y").finish())
    for text in (
        "a.py:5:5: from-numpy [safe fix]",
        "\n    a.py:5: ",
        f"\n+{CAST.splitlines()[-1]}\n(1/3) Make this fix [y,n,a,d,q,?]? y\n",
        "c.py:4:7: from-numpy [unsafe fix]",
        "(3/3) Make this UNSAFE fix",
        "Not accepted   2",
    ):
        assert text in shown
    assert changed(folder) == ["a.py", "c.py"]


@pytest.mark.parametrize(
    ("keys", "files"),
    [
        (["y", "a"], ["a.py", "b.py", "c.py", "model.py"]),
        (["d", "n", "a"], ["b.py", "c.py"]),
        (["a", "y", "d"], ["a.py", "model.py"]),
        (["y", "y", "q"], ["a.py", "model.py"]),
        (["y", "\x04"], ["model.py"]),
        (["?", "x\x1b[Ay\n", "no\n", "y\n", "quit\n"], ["b.py", "model.py"]),
    ],
)
def test_the_keys_of_git_add_p(folder, keys, files):
    Terminal(folder, "migrate", "--interactive").answer(*keys).finish()
    assert changed(folder) == files


@pytest.mark.parametrize("mode", [[], ["--in-place"]])
def test_ctrl_c_writes_nothing(folder, mode):
    before = state(folder)
    terminal = Terminal(folder, "migrate", "-i", *mode).answer("y", "y", "\x03")
    assert "Traceback" not in terminal.finish(130)
    assert state(folder) == before
    assert git(folder, "branch") == "* main"


def test_edits_that_belong_together_are_one_question(tmp_path):
    plugin = """\
import libcst
class Rename(libcst.CSTTransformer):
    def leave_Name(self, original, updated):
        return updated.with_changes(value="new")
"""
    write(tmp_path, {"team.py": plugin, "src/a.py": "old = 1\n" + "\n" * 20 + "old += 1\n"})
    options = "--in-place", "--plugin", "team.py", "src"
    assert "(1/1)" in Terminal(tmp_path, "migrate", "-i", *options).answer("y").finish()
    assert (tmp_path / "src/a.py").read_text().count("new") == 2


def test_answers_can_come_from_a_pipe(folder):
    assert ampfix(folder, "migrate", "-i", "--in-place", stdin="yes\nn\n").returncode == 0
    assert git(folder, "diff", "--name-only") == "model.py"
    assert (folder / "model.py").read_text() == PINNED
