"""Files are replaced whole, all of them or none."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from repositories import CAST, DATA, ampfix, plain_environment, repository, write  # noqa: F401

from ampfix import api
from ampfix.errors import AmpfixError
from ampfix.results import FileChange
from ampfix.sources import writing
from ampfix.sources.writing import write_files

CHANGES = dict.fromkeys(["a.py", "b.py", "c.py"], FileChange(b"old", b"new"))
OLD = dict.fromkeys(CHANGES, b"old")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def fail_second_call(monkeypatch, name, error):
    real, calls = getattr(os, name), []

    def failing(*args):
        calls.append(args)
        if len(calls) == 2:
            raise error
        return real(*args)

    monkeypatch.setattr(os, name, failing)


def test_files_are_replaced_and_keep_their_modes(tmp_path):
    write(tmp_path, OLD)
    (tmp_path / "a.py").chmod(0o751)
    (tmp_path / "b.py").chmod(0o640)
    with (tmp_path / "a.py").open("rb") as reader:
        write_files(tmp_path, CHANGES)
        assert reader.read() == b"old"
    assert contents(tmp_path) == dict.fromkeys(CHANGES, b"new")
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("a.py", "b.py")] == [0o751, 0o640]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_write_changes_nothing(tmp_path, monkeypatch, step):
    monkeypatch.chdir(write(tmp_path, OLD))
    fail_second_call(monkeypatch, step, OSError(errno.ENOSPC, "No space left"))
    with pytest.raises(
        AmpfixError, match=r"cannot write b\.py: No space left; nothing was changed"
    ):
        write_files(tmp_path, CHANGES)
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_an_interrupted_write_changes_nothing(tmp_path, monkeypatch, step):
    write(tmp_path, OLD)
    fail_second_call(monkeypatch, step, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, CHANGES)
    assert contents(tmp_path) == OLD


def test_a_file_that_was_saved_meanwhile_is_not_overwritten(tmp_path):
    write(tmp_path, OLD | {"c.py": b"saved"})
    with pytest.raises(AmpfixError, match=r"c\.py changed while ampfix ran"):
        write_files(tmp_path, CHANGES)
    assert contents(tmp_path) == OLD | {"c.py": b"saved"}


# Signals itself after a number of calls to one function, and again at each later call.
SIGNALLED = """
import os, sys
from pathlib import Path
from ampfix.results import FileChange
from ampfix.sources.writing import write_files

name, number, calls = sys.argv[1], int(sys.argv[2]), []
real = getattr(os, name)

def signalling(*args):
    real(*args)
    calls.append(args)
    if len(calls) >= int(sys.argv[3]):
        os.kill(os.getpid(), number)

setattr(os, name, signalling)
old, new = (text.encode() for text in sys.argv[4:])
write_files(Path.cwd(), dict.fromkeys(["a.py", "b.py", "c.py"], FileChange(old, new)))
"""


def stop(folder, step, number, calls=2, old="old", new="new"):
    write(folder, dict.fromkeys(CHANGES, old))
    command = [sys.executable, "-Pc", SIGNALLED, step, str(int(number)), str(calls), old, new]

    def as_from_a_terminal():
        for stopping in (signal.SIGINT, signal.SIGHUP):
            signal.signal(stopping, signal.SIG_DFL)

    done = subprocess.run(command, cwd=folder, capture_output=True, preexec_fn=as_from_a_terminal)
    assert done.returncode == -number, done.stderr


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_changes_nothing_however_often_it_comes(tmp_path, step, number):
    stop(tmp_path, step, number)
    assert contents(tmp_path) == OLD


def test_a_signal_after_the_last_rename_leaves_every_change(tmp_path):
    stop(tmp_path, "replace", signal.SIGTERM, calls=3)
    assert contents(tmp_path) == dict.fromkeys(CHANGES, b"new")


@pytest.mark.parametrize(
    ("step", "calls", "left"),
    [("fsync", 2, b"old"), ("link", 3, b"old"), ("replace", 2, b"old"), ("replace", 3, b"new")],
)
def test_after_a_kill_all_or_none_are_left_changed(tmp_path, step, calls, left):
    stop(tmp_path, step, signal.SIGKILL, calls)
    [journal] = writing.journals(tmp_path, CHANGES)
    assert ("put back" in writing.recover(journal)) == ((step, calls) == ("replace", 2))
    assert contents(tmp_path) == dict.fromkeys(CHANGES, left)


def test_what_was_saved_after_a_kill_is_kept(tmp_path):
    stop(tmp_path, "replace", signal.SIGKILL)
    write(tmp_path, {"b.py": "saved"})
    assert writing.recover(tmp_path / writing.JOURNAL).endswith("b.py")
    assert contents(tmp_path) == OLD | {"b.py": b"saved"}


def test_the_next_run_cleans_up_and_says_so(tmp_path):
    stop(tmp_path, "replace", signal.SIGKILL, old=DATA, new=CAST)
    left = contents(tmp_path)
    assert "was killed" in ampfix(tmp_path, "check").stderr and contents(tmp_path) == left
    done = ampfix(tmp_path, "migrate", "--in-place")
    assert "the 2 of 3 files that it had changed were put back" in done.stderr
    assert contents(tmp_path) == dict.fromkeys(CHANGES, CAST.encode())


def test_a_kill_among_configuration_files_is_cleaned_up_too(tmp_path):
    write(tmp_path, {"train.py": "", "conf/a.yaml": "", f"conf/{writing.JOURNAL}": "{}"})
    [said] = api.recover([tmp_path])
    assert "was killed" in said and contents(tmp_path / "conf") == {"a.yaml": b""}


def test_a_run_that_is_still_writing_is_not_taken_for_a_killed_one(tmp_path, monkeypatch):
    real = os.replace

    def meanwhile(*args):
        with pytest.raises(AmpfixError, match="another ampfix is writing"):
            writing.recover(tmp_path / writing.JOURNAL)
        real(*args)

    monkeypatch.setattr(os, "replace", meanwhile)
    write_files(write(tmp_path, OLD), CHANGES)
    assert contents(tmp_path) == dict.fromkeys(CHANGES, b"new")


def test_read_only_and_linked_files_are_named_and_left(tmp_path):
    write(tmp_path, dict.fromkeys(CHANGES, DATA))
    (tmp_path / "a.py").chmod(0o444)
    os.link(tmp_path / "b.py", tmp_path / "b.saved")
    before = contents(tmp_path)
    done = ampfix(tmp_path, "migrate", "--in-place")
    assert (done.returncode, contents(tmp_path)) == (2, before)
    assert "a.py is read-only; b.py has hard links" in done.stderr
    done = ampfix(tmp_path, "migrate", "--in-place", "--interactive", stdin="a\n")
    assert "a.py is read-only" in done.stderr
    assert contents(tmp_path) == before | {"c.py": CAST.encode()}


def test_files_are_named_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path, {"sub/a.py": DATA}) / "sub")
    write(tmp_path, {"sub/a.py": DATA + "# mine\n"})
    assert "not migrated: a.py." in api.migrate().warnings[0]
    os.chmod("a.py", 0o444)
    with pytest.raises(AmpfixError, match=r"^a\.py is read-only"):
        api.analyse().write()
