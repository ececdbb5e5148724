"""What a command costs: CPU seconds with child processes, and the peak of the largest process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float


def _wait_for(child: subprocess.Popen[bytes], start: float) -> Cost:
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * unit / 1e6)


def _require_success(child: subprocess.Popen[bytes], said: bytes, ok: Sequence[int]) -> None:
    """A run that fails stops the benchmark: it would look fast."""
    if child.returncode not in ok or b"Traceback (most recent call last)" in said:
        sys.exit(
            f"{child.args} exited {child.returncode}:\n{said[-2000:].decode(errors='replace')}"
        )


def measure(command: Sequence[str], folder: Path, repeat: int, ok: Sequence[int] = (0,)) -> Cost:
    """The run of median CPU time."""
    costs = []
    for _ in range(repeat):
        with tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
            costs.append(_wait_for(child, start))
            errors.seek(0)
            _require_success(child, errors.read(), ok)
    return sorted(costs, key=lambda cost: cost.cpu)[repeat // 2]


def on_terminal(
    command: Sequence[str], folder: Path, environ: Mapping[str, str], answers: bytes = b""
) -> tuple[Cost, float]:
    """One run that writes to a terminal, and the most seconds for which it showed nothing new."""
    screen, output = os.openpty()
    with tempfile.TemporaryFile() as keys:
        keys.write(answers)
        keys.seek(0)
        start = shown = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=environ, stdin=keys, stdout=output, stderr=output
        )
    os.close(output)
    said, silence = bytearray(), 0.0
    with suppress(OSError):  # Linux raises once the child has closed the terminal.
        while chunk := os.read(screen, 1 << 16):
            said += chunk
            now = time.perf_counter()
            silence, shown = max(silence, now - shown), now
    os.close(screen)
    cost = _wait_for(child, start)
    _require_success(child, bytes(said), (0, 1))
    return cost, max(silence, start + cost.wall - shown)
