"""The supervisor process, which starts each run and cleans up after it.

It is started as `python -m ampfix.verify.supervisor SCRATCH`, with a connection to ampfix as its
standard input. ampfix sends a `StartRequest` and gets the run's exit status back (128 plus the
signal, if one ended it). By then no process of the run is left. If the connection closes without a
`quit`, ampfix has been killed, and the supervisor also removes the temporary folder. The runs are
in the sandbox; the supervisor is not.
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


class StartRequest(TypedDict):
    method: Literal["spawn", "server", "fork"]
    """`server` starts the fork server and gets no reply. `fork` gets None if there is no server."""

    command: list[str]
    """Its last word is the path of the plan."""

    environment: dict[str, str]
    folder: str
    log: str
    writable: list[str] | None
    links: list[str]
    """The paths to remove besides the temporary folder."""


class Supervisor:
    """ampfix's end of the connection."""

    def __init__(self, scratch: Path) -> None:
        self._command = [sys.executable, "-P", "-B", "-m", __name__, str(scratch)]
        self._start_process()

    def _start_process(self) -> None:
        self._connection, other_end = Pipe()
        with other_end:
            self._process = subprocess.Popen(
                self._command,
                stdin=other_end.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )

    def start(self, start: StartRequest) -> None:
        if self._process.poll() is not None:
            self._connection.close()
            self._start_process()
        self._send(start)

    def has_ended(self, within: float) -> bool:
        return self._connection.poll(within)

    def stop(self) -> int | None:
        """End the run if it is still going, and return its exit status."""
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

    def _send(self, message: StartRequest | str) -> None:
        with contextlib.suppress(ConnectionError):
            self._connection.send(message)


def _spawn(start: StartRequest, stdin: int) -> psutil.Popen | None:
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


def _kill_descendants(survivor: psutil.Process | None) -> None:
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        if not (living := [p for p in psutil.Process().children(recursive=True) if p != survivor]):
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
            if start["method"] == "server":
                self._start_server(start)
            else:
                self.ampfix.send(self._run(start))

    def _start_server(self, start: StartRequest) -> None:
        self.to_server, other_end = Pipe()
        with other_end:
            self.server, self.environment = _spawn(start, other_end.fileno()), start["environment"]

    def _run(self, start: StartRequest) -> int | None:
        if start["method"] == "spawn":
            self.server = None
            _kill_descendants(None)
            child = _spawn(start, subprocess.DEVNULL)
            return self._wait_for(child) if child else 1
        if self.server is None:
            return None
        status = None
        with contextlib.suppress(EOFError, OSError):
            self.to_server.send_bytes(self._fork_request(start))
            if self.to_server in wait([self.to_server, self.ampfix]):
                # The run has become a child of this process by the time it sends its id.
                return self._wait_for(psutil.Process(int(self.to_server.recv_bytes())))
            status = _KILLED
        self.server = None
        self.to_server.close()
        _kill_descendants(None)
        return status

    def _fork_request(self, start: StartRequest) -> bytes:
        old, new = self.environment, start["environment"]
        changes = {name: new.get(name) for name, _ in old.items() ^ new.items()}
        request = {"plan": start["command"][-1], "log": start["log"], "environment": changes}
        return json.dumps(request).encode()

    def _wait_for(self, child: psutil.Process) -> int:
        """Wait until the run ends, or until ampfix sends a message or disconnects."""
        status = None
        try:
            while status is None and not self.ampfix.poll(0.02):
                with contextlib.suppress(psutil.TimeoutExpired):
                    status = child.wait(0)
        finally:
            # Where init adopts orphans, they can be found only while their parents live.
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if process != self.server:
                        process.kill()
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
        _kill_descendants(self.server)
        return _KILLED if status is None else status if status >= 0 else 128 - status


def _exit_on_signal(number: int, _frame: object) -> None:
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def main(scratch: str) -> None:
    if sys.platform == "linux":
        # Orphans, such as daemons, become our children and not init's, so they can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in _SIGNALS:
        signal.signal(number, _exit_on_signal)
    service = _Service(Connection(0))
    try:
        try:
            service.serve()
        finally:
            _kill_descendants(None)
    except (EOFError, ConnectionError):
        for link in service.links:
            Path(link).unlink(missing_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
