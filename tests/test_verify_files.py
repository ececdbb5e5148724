"""The user's files are as they were after a run. None of this needs a framework."""

import os
import sys

import pytest
from verify_support import contents, verifier, write

from ampfix.verify.sparing import is_shared

WRITES = """
    import os, shutil, sqlite3, sys
    from pathlib import Path

    assert Path("log.txt").read_text() == "old" and not os.path.exists("runs")
    with open("log.txt", "a") as log:
        log.write(" new")
    Path("link").write_text("through the link")
    os.makedirs("runs/1")
    Path("runs/1/best.tmp").write_text("weights")
    os.replace("runs/1/best.tmp", "best.pt")
    Path("cache/a").write_text("changed")
    shutil.rmtree("cache")
    os.remove("data.bin")
    os.chmod("train.py", 0o700)
    with sqlite3.connect("results.db") as database:
        database.execute("create table results (loss)")
    assert Path("log.txt").read_text() == "old new"
    os._exit(int(sys.argv[1]))
"""
FILES = {"log.txt": "old", "best.pt": "best", "cache/a": "a", "data.bin": "data", "target": "t"}


def state(folder):
    return contents(folder), {path: path.lstat().st_mode for path in folder.rglob("*")}


@pytest.mark.skipif(sys.platform == "win32", reason="it makes a link")
@pytest.mark.parametrize("no_overlay", ["", "1"])
@pytest.mark.parametrize("status", ["0", "3"])
def test_each_run_starts_from_the_same_files_and_its_own_are_kept_apart(
    tmp_path, monkeypatch, no_overlay, status
):
    monkeypatch.setenv("AMPFIX_NO_OVERLAY", no_overlay)
    write(tmp_path, {"train.py": WRITES, **FILES})
    os.symlink("target", tmp_path / "link")
    before = state(tmp_path)
    with verifier(tmp_path, "train.py", status) as opened:
        reference = opened.reference({})
        for run in (reference.run, opened.run({}, reference, "mixed")):
            assert (run.crash.summary if run.crash else "SystemExit: 0") == f"SystemExit: {status}"
            assert (opened.output / run.name / "log.txt").read_text() == "old new"
            assert (opened.output / run.name / "best.pt").read_text() == "weights"
    assert state(tmp_path) == before


def test_an_overlay_also_covers_other_programs(tmp_path):
    write(tmp_path, {"train.py": "import os\nos.system('echo new > log.txt')", **FILES})
    with verifier(tmp_path, "train.py") as opened:
        opened.reference({})
        if not opened.has_overlay:
            pytest.skip("this system allows no overlay")
        assert contents(opened.output) == {opened.output / "float32/log.txt": b"new\n"}
    assert (tmp_path / "log.txt").read_text() == "old"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has overlays")
def test_a_folder_of_another_owner_or_group_is_shared(tmp_path):
    write(tmp_path, FILES)
    status = tmp_path.stat()
    assert not is_shared(tmp_path, status.st_uid, status.st_gid)
    assert is_shared(tmp_path, status.st_uid, status.st_gid + 1)
    assert is_shared(tmp_path, status.st_uid + 1, status.st_gid)
