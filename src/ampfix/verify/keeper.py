"""Runs a command and leaves none of its processes behind: `python keeper.py FOLDER COMMAND...`.

The command is ended when standard input closes, which also happens if ampfix itself is killed;
in that case the keeper removes the run's temporary FOLDER.
The keeper exits with the command's status, or with 128 plus the signal that ended it. It is run
as a script, so it imports nothing from ampfix.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def _parents() -> dict[int, int]:
    """The parent of each live process."""
    if sys.platform != "linux":
        with subprocess.Popen(["ps", "-A", "-o", "pid=,ppid="], stdout=subprocess.PIPE) as ps:
            rows = [line.split() for line in ps.communicate()[0].splitlines()]
        return {int(pid): int(parent) for pid, parent in rows if int(pid) != ps.pid}
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):
            state, parent = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(name)] = int(parent)
    return parents


def _descendants() -> list[int]:
    children = defaultdict(list)
    for pid, parent in _parents().items():
        children[parent].append(pid)
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def _end_all(child: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(child.pid)], capture_output=True)
        return
    living = _descendants()
    with contextlib.suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while living and time.monotonic() < deadline:
        for pid in living:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        child.wait()
        time.sleep(0.01)
        living = _descendants()


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while sys.platform != "win32" and os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main(folder: str, command: list[str]) -> int:
    ampfix = os.getppid()
    if sys.platform == "linux":
        # Orphans, such as daemons, become our children and not init's, so they can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    is_over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_over.set())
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
    _reap()
    if os.getppid() != ampfix:
        shutil.rmtree(folder, ignore_errors=True)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
