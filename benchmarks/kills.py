"""Kills `ampfix verify` at random moments, and compares every byte of the user's files afterwards.

The program overwrites, renames and removes files in a loop, by many kinds of path and writer. Each
trial sends one signal to ampfix, to one of its descendants, or to all of them. The exit status is 1
if a file, a link or a mode has changed.
"""

import argparse
import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

PROGRAM = """
import ctypes, os, shutil, sqlite3, sys, time

print("writing")
while True:
    for at in ("out", "linked", "../beside", *sys.argv[1:]):
        for name in ("large", "small", "hard"):
            os.system(f"(echo shell > {at}/{name}) 2> /dev/null")
            ctypes.CDLL(None).truncate(f"{at}/{name}".encode(), 1)
            with open(f"{at}/{name}", "a") as file:
                file.write("appended")
            with open(f"{at}/draft", "wb") as file:
                file.write(os.urandom(1 << 20))
            os.replace(f"{at}/draft", f"{at}/{name}")
        shutil.rmtree(f"{at}/tree")
        os.makedirs(f"{at}/tree/inner")
        with sqlite3.connect(f"{at}/runs.db") as database:
            database.execute("insert into runs values (2)")
        time.sleep(0.01)
"""
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def lay_out(top):
    for folder in (top / name for name in ("repo/out", "disk", "beside", "elsewhere")):
        (folder / "tree/inner").mkdir(parents=True)
        for name, size in (("large", 2 << 20), ("small", 100), ("tree/inner/file", 100)):
            (folder / name).write_bytes(os.urandom(size))
        (folder / "hard").hardlink_to(folder / "large")
        with contextlib.closing(sqlite3.connect(folder / "runs.db")) as database:
            database.executescript("create table runs (loss); insert into runs values (1)")
    (top / "repo/linked").symlink_to(top / "disk")
    (top / "repo/train.py").write_text(PROGRAM)


def state(top):
    return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in top.rglob("*")}


def trial(top, chance):
    """Says whom the signal was sent to, and whether the program had begun to write."""
    command = [sys.executable, "-m", "ampfix", "verify", "--show-output", "--python"]
    command += [sys.executable, "--", "train.py", f"{top}/elsewhere", f"{top}/repo/out"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        process = psutil.Popen(
            command,
            cwd=top / "repo",
            env=os.environ | {"TMPDIR": temporary},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        if is_writing := chance.random() < 0.8:
            assert process.stderr.readline() == b"writing\n"
        time.sleep(chance.uniform(0, 0.3 if is_writing else 1))
        family = [process, *process.children(recursive=True)]
        choices = {"ampfix": family[:1], "one process": [chance.choice(family)], "all": family}
        whom, number = chance.choice(list(choices)), chance.choice(SIGNALS)
        for victim in choices[whom]:
            with contextlib.suppress(psutil.Error):
                victim.send_signal(number)
        time.sleep(0.1)
        with contextlib.suppress(psutil.Error):
            family += process.children(recursive=True)
            process.terminate()
        process.communicate()
        psutil.wait_procs(family[1:], timeout=5)
    return whom, "while writing" if is_writing else "from the start"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, kinds = random.Random(options.seed), Counter()
    with tempfile.TemporaryDirectory() as name:
        lay_out(top := Path(name).resolve())
        before = state(top)
        for number in range(options.count):
            kinds[trial(top, chance)] += 1
            if (after := state(top)) != before:
                changed = sorted(p for p in {*before, *after} if before.get(p) != after.get(p))
                sys.exit(f"trial {number} changed {', '.join(map(str, changed))}")
    for (whom, when), count in sorted(kinds.items()):
        print(f"{count:4} {whom}, {when}")
    print(f"No byte changed in {options.count} trials.")


if __name__ == "__main__":
    main()
