"""Runs a command and leaves nothing of it behind: `python -m ampfix.verify.keeper PLAN COMMAND...`.

The command is ended when a byte arrives on standard input. If that closes without one, ampfix has
been killed, and the keeper removes its temporary folder too. No process of the command is left.
It exits with the command's status, or with 128 plus the signal that ended it. The command runs in
the sandbox; the keeper does not.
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

from ampfix.verify.isolation import sandbox

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def _end_all(child: subprocess.Popen[bytes]) -> None:
    living = psutil.Process().children(recursive=True)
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


def _start(command: list[str], writable: list[str] | None) -> subprocess.Popen[bytes]:
    def prepare() -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            if writable is not None:
                sandbox.apply_landlock(writable)

    if sys.platform == "darwin" and writable is not None:
        command = sandbox.seatbelt_command(command, writable)
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=prepare
    )


def _run(command: list[str], writable: list[str] | None, is_orphan: threading.Event) -> int:
    is_over = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: is_over.set())
    try:
        child = _start(command, writable)
    except OSError as error:
        print(error.strerror, file=sys.stderr)
        return 1
    except subprocess.SubprocessError:
        print("the sandbox could not be applied", file=sys.stderr)
        return 1

    def wait_for_ampfix() -> None:
        if not os.read(0, 1):
            is_orphan.set()
        is_over.set()

    threading.Thread(target=wait_for_ampfix, daemon=True).start()
    while child.poll() is None and not is_over.wait(0.02):
        pass
    _end_all(child)
    status = child.wait()
    return status if status >= 0 else 128 - status


def main(plan_file: Path, command: list[str]) -> int:
    is_orphan = threading.Event()
    if sys.platform == "linux":
        # Orphans, such as daemons, become our children and not init's, so they can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    plan = json.loads(plan_file.read_bytes())
    os.chdir(plan["folder"])
    try:
        return _run(command, plan["writable"], is_orphan)
    finally:
        if is_orphan.is_set():
            for link in plan["links"]:
                Path(link).unlink(missing_ok=True)
            shutil.rmtree(plan["scratch"], ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
