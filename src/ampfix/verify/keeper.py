"""Runs a command and leaves nothing of it behind: `python -m ampfix.verify.keeper PLAN COMMAND...`.

The command is ended when standard input closes, which also happens if ampfix itself is killed.
Then all its processes are killed, and the user's files are as they were. If ampfix is gone, the
keeper removes its temporary folder too. It exits with the command's status, or with 128 plus the
signal that ended it.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from ampfix.verify.sparing import Spared

_PR_SET_CHILD_SUBREAPER = 36


def _end_all(child: subprocess.Popen[bytes]) -> None:
    living = psutil.Process().children(recursive=True)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while living and time.monotonic() < deadline:
        for process in living:
            with contextlib.suppress(psutil.Error):
                process.kill()
        child.wait()
        psutil.wait_procs(living, timeout=0.1)
        living = psutil.Process().children(recursive=True)


def _run(command: list[str]) -> int:
    is_over = threading.Event()
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: is_over.set())
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(error.strerror, file=sys.stderr)
        return 1

    def wait_for_ampfix() -> None:
        os.read(0, 1)
        is_over.set()

    threading.Thread(target=wait_for_ampfix, daemon=True).start()
    while child.poll() is None and not is_over.wait(0.02):
        pass
    _end_all(child)
    status = child.wait()
    return status if status >= 0 else 128 - status


def main(plan_file: Path, command: list[str]) -> int:
    parent = os.getppid()
    if sys.platform == "linux":
        # Orphans, such as daemons, become our children and not init's, so they can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    plan = json.loads(plan_file.read_bytes())
    spared = Spared(list(map(Path, plan["roots"])), plan_file.parent, plan["may_mount"])
    if spared.uncovered:
        plan["saves"] = [list(map(str, spared.uncovered)), str(spared.saved), plan["scratch"]]
        plan_file.write_text(json.dumps(plan), encoding="utf-8")
    try:
        return _run(command)
    finally:
        spared.restore(Path(plan["output"]))
        if os.getppid() != parent or not psutil.pid_exists(plan.get("ampfix", parent)):
            shutil.rmtree(plan["scratch"], ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
