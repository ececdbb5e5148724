"""One run of the program under the probe, as a process."""

import base64
import codecs
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ampfix.errors import AmpfixError
from ampfix.settings import Precision
from ampfix.verify import keeper
from ampfix.verify.probe import launch
from ampfix.verify.program import Program

Event = dict[str, Any]

_GRACE = 3.0
"""Seconds that a program has to run its exit handlers, once it has stopped or crashed."""

_TAIL = 4000
_DEFAULT_ENVIRONMENT = {"PYTHONHASHSEED": "0", "MPLBACKEND": "Agg", "TF_CPP_MIN_LOG_LEVEL": "2"}
_ENVIRONMENT = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
    # A compiled model hides its layers.
    "TORCHDYNAMO_DISABLE": "1",
    "TORCH_COMPILE_DISABLE": "1",
}


@dataclass(frozen=True, slots=True)
class Plan:
    """What the probe is to do."""

    steps: int
    served: Mapping[str, bytes] = field(default_factory=dict)
    """The text to run in place of files on disk, by their paths in the workspace."""

    float32: bool = False
    """Whether to keep the program's own mixed precision from taking effect."""

    skip: tuple[int, ...] = ()
    """The attempts at a step to skip, counted from 1, as a loss scaler did in another run."""

    autocast: Precision | None = None
    """The dtype of an autocast region to put round each torch model."""


@dataclass(frozen=True, slots=True)
class Outcome:
    events: list[Event]
    status: int
    timed_out: bool
    output: str
    """The end of what the program printed."""


@dataclass(frozen=True, slots=True)
class Launcher:
    program: Program
    root: Path
    paths: Iterable[str]
    """The user's files, relative to `root`."""

    timeout: float
    on_step: Callable[[int], None] = lambda _steps: None
    on_output: Callable[[str], None] | None = None

    def run(self, plan: Plan) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="ampfix-verify-") as name:
            plan_file, journal, log = (Path(name, part) for part in ("plan", "journal", "log"))
            journal.touch()
            plan_file.write_text(json.dumps(self._plan(plan, journal)), encoding="utf-8")
            with log.open("ab") as sink, log.open("rb") as output, journal.open("rb") as events:
                outcome = self._supervise(plan_file, sink, output, events)
        self._check_start(outcome)
        return outcome

    def _plan(self, plan: Plan, journal: Path) -> dict[str, Any]:
        root, probe = os.path.realpath(self.root), Path(launch.__file__).resolve().parent
        paths = {os.path.normpath(os.path.join(root, path)): path for path in self.paths}
        return {
            "target": self.program.target,
            "arguments": self.program.arguments,
            "is_module": self.program.is_module,
            # ampfix may itself lie in the repository, but its frames are not the user's.
            "paths": {real: path for real, path in paths.items() if Path(real).parent != probe},
            "served": {path: base64.b64encode(data).decode() for path, data in plan.served.items()},
            "journal": str(journal),
            "steps": plan.steps,
            "float32": plan.float32,
            "skip": plan.skip,
            "autocast": plan.autocast,
        }

    def _supervise(
        self, plan_file: Path, sink: IO[bytes], output: IO[bytes], journal: IO[bytes]
    ) -> Outcome:
        probe = [self.program.python, launch.__file__, str(plan_file)]
        events: list[Event] = []
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        deadline, has_ended, timed_out = time.monotonic() + self.timeout, False, False

        def catch_up() -> list[Event]:
            if self.on_output and (text := decoder.decode(output.read())):
                self.on_output(text)
            new = _whole_lines(journal)
            events.extend(new)
            return new

        # Leaving the block, for whatever reason, closes the keeper's input and waits for it.
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", keeper.__file__, str(plan_file.parent), *probe],
            stdin=subprocess.PIPE,
            stdout=sink,
            stderr=sink,
            env={**_DEFAULT_ENVIRONMENT, **os.environ, **_ENVIRONMENT},
            start_new_session=True,
        ) as process:
            try:
                while process.poll() is None:
                    kinds = {event["event"] for event in catch_up()}
                    if "step" in kinds:
                        self.on_step(sum(event["event"] == "step" for event in events))
                    if kinds & {"stop", "crashed"} and not has_ended:
                        deadline, has_ended = time.monotonic() + _GRACE, True
                    if time.monotonic() > deadline:
                        timed_out = not has_ended
                        break
                    time.sleep(0.05)
            finally:
                process.communicate()
        catch_up()
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL))
        tail = output.read().decode(errors="replace")
        return Outcome(events, process.returncode, timed_out, tail)

    def _check_start(self, outcome: Outcome) -> None:
        python = self.program.python
        for event in outcome.events:
            if event["event"] == "refused":
                raise AmpfixError(f"{event['reason']} (the interpreter is {python})")
        if outcome.events or outcome.timed_out:
            return
        if outcome.status == launch.TOO_OLD:
            oldest = ".".join(map(str, launch.OLDEST))
            raise AmpfixError(f"{python} is too old: verify needs Python {oldest} or newer")
        said = outcome.output.strip().rpartition("\n")[2]
        raise AmpfixError(f"{python} does not start as Python" + (f": {said}" if said else ""))


def _whole_lines(journal: IO[bytes]) -> list[Event]:
    """The events written since the last call. A line that is still being written is left."""
    lines, _, rest = journal.read().rpartition(b"\n")
    journal.seek(-len(rest), os.SEEK_CUR)
    return [json.loads(line) for line in lines.splitlines()]
