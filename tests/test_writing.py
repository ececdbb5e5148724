"""Files are replaced whole, all of them or none."""

import errno
import os

import pytest
from repositories import write

from ampfix.errors import AmpfixError
from ampfix.results import FileChange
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
    (tmp_path / "b.py").chmod(0o444)
    with (tmp_path / "a.py").open("rb") as reader:
        write_files(tmp_path, CHANGES)
        assert reader.read() == b"old"
    assert contents(tmp_path) == dict.fromkeys(CHANGES, b"new")
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("a.py", "b.py")] == [0o751, 0o444]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_write_changes_nothing(tmp_path, monkeypatch, step):
    write(tmp_path, OLD)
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
