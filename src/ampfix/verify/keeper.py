"""Starts the runs and leaves nothing of them behind: `python -m ampfix.verify.keeper SCRATCH`.

Standard input is a connection to ampfix, which sends a `Start` and gets the run's status back. That
is 128 plus the signal, if one ended it. No process of the run is left by then. If the connection
closes with no word, ampfix has been killed, and the keeper removes its temporary folder too. The
runs are in the sandbox; the keeper is not.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Literal, TypedDict

import psutil

from ampfix.verify.isolation import sandbox

_STOP, _QUIT = "stop", "quit"
_KILLED = 128 + signal.SIGKILL
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Start(TypedDict):
    how: Literal["afresh", "server", "fork"]
    """Starting the server of `probe/forking.py` gets no reply. A fork with no server gets None."""

    command: list[str]
    """It ends with the plan's file."""

    environment: dict[str, str]
    folder: str
    log: str
    writable: list[str] | None
    links: list[str]
    """What has to be removed besides the temporary folder."""


class Keeper:
    """ampfix's end of the connection."""

    def __init__(self, scratch: Path) -> None:
        self._command = [sys.executable, "-P", "-B", "-m", __name__, str(scratch)]
        self._begin()

    def _begin(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                self._command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )

    def start(self, start: Start) -> None:
        if self._process.poll() is not None:
            self._connection.close()
            self._begin()
        self._send(start)

    def has_ended(self, within: float) -> bool:
        return self._connection.poll(within)

    def stop(self) -> int | None:
        """End the run, unless it has ended, and give its status."""
        self._send(_STOP)
        try:
            status: int | None = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.wait()
            return _KILLED
        return status

    def close(self) -> None:
        self._send(_QUIT)
        self._process.wait()
        self._connection.close()

    def _send(self, message: Start | str) -> None:
        with contextlib.suppress(ConnectionError):
            self._connection.send(message)


def _spawn(start: Start, stdin: int) -> psutil.Popen | None:
    command, writable = start["command"], start["writable"]

    def prepare() -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            if writable is not None:
                sandbox.apply_landlock(writable)

    if sys.platform == "darwin" and writable is not None:
        command = sandbox.seatbelt_command(command, writable)
    with open(start["log"], "a", encoding="utf-8") as log:
        try:
            return psutil.Popen(
                command,
                stdin=stdin,
                stdout=log,
                stderr=log,
                cwd=start["folder"],
                env=start["environment"],
                start_new_session=True,
                preexec_fn=prepare,
            )
        except OSError as error:
            print(error.strerror, file=log)
        except subprocess.SubprocessError:
            print("the sandbox could not be applied", file=log)
    return None


def _end_all(spared: psutil.Process | None) -> None:
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        if not (living := [p for p in psutil.Process().children(recursive=True) if p != spared]):
            break
        for process in living:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(living, timeout=0.1)


class _Service:
    def __init__(self, ampfix: Connection) -> None:
        self.ampfix = ampfix
        self.links: list[str] = []
        self.server: psutil.Process | None = None

    def serve(self) -> None:
        while (start := self.ampfix.recv()) != _QUIT:
            if start == _STOP:
                continue  # That run had ended already.
            self.links += start["links"]
            if start["how"] == "server":
                self._start_server(start)
            else:
                self.ampfix.send(self._run(start))

    def _start_server(self, start: Start) -> None:
        self.to_server, theirs = Pipe()
        with theirs:
            self.server, self.environment = _spawn(start, theirs.fileno()), start["environment"]

    def _run(self, start: Start) -> int | None:
        if start["how"] == "afresh":
            self.server = None
            _end_all(None)
            child = _spawn(start, subprocess.DEVNULL)
            return self._watch(child) if child else 1
        if self.server is None:
            return None
        status = None
        with contextlib.suppress(EOFError, OSError):
            self.to_server.send_bytes(self._fork_request(start))
            if self.to_server in wait([self.to_server, self.ampfix]):
                # The run is this process's child by the time that it gives its id.
                return self._watch(psutil.Process(int(self.to_server.recv_bytes())))
            status = _KILLED
        self.server = None
        self.to_server.close()
        _end_all(None)
        return status

    def _fork_request(self, start: Start) -> bytes:
        old, new = self.environment, start["environment"]
        changes = {name: new.get(name) for name, _ in old.items() ^ new.items()}
        request = {"plan": start["command"][-1], "log": start["log"], "environment": changes}
        return json.dumps(request).encode()

    def _watch(self, child: psutil.Process) -> int:
        """Until it ends, or ampfix says anything or is gone."""
        status = None
        try:
            while status is None and not self.ampfix.poll(0.02):
                with contextlib.suppress(psutil.TimeoutExpired):
                    status = child.wait(0)
        finally:
            # Where orphans go to init, they can be found only while their parents live.
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if process != self.server:
                        process.kill()
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
        _end_all(self.server)
        return _KILLED if status is None else status if status >= 0 else 128 - status


def _leave(number: int, _frame: object) -> None:
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def main(scratch: str) -> None:
    if sys.platform == "linux":
        # Orphans, such as daemons, become our children and not init's, so they can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in _SIGNALS:
        signal.signal(number, _leave)
    keeper = _Service(Connection(0))
    try:
        try:
            keeper.serve()
        finally:
            _end_all(None)
    except (EOFError, ConnectionError):
        for link in keeper.links:
            Path(link).unlink(missing_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
