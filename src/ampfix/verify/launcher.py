"""Starts the program under the probe, and collects its journal and output."""

import base64
import codecs
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import IO, Any, Self

from ampfix.errors import AmpfixError, UnreadableError
from ampfix.settings import Precision
from ampfix.sources.source import Source
from ampfix.sources.workspace import Workspace
from ampfix.verify.device import Gpu
from ampfix.verify.isolation import sandbox
from ampfix.verify.isolation.run_folder import RunFolder
from ampfix.verify.positions import ExecutedFile
from ampfix.verify.probe import launch
from ampfix.verify.program import Program
from ampfix.verify.supervisor import StartRequest, Supervisor

Event = dict[str, Any]

_GRACE = 3.0
"""Seconds that a program has to run its exit handlers, once it has stopped or crashed."""

_LEAST_FREE_BYTES = 1 << 20
"""A run that fails with fewer free bytes than this is blamed on the disk."""

_TAIL = 4000
_DEFAULT_ENVIRONMENT = {"PYTHONHASHSEED": "0", "MPLBACKEND": "Agg", "TF_CPP_MIN_LOG_LEVEL": "2"}
_ENVIRONMENT = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
_UNCOMPILED = {"TORCHDYNAMO_DISABLE": "1", "TORCH_COMPILE_DISABLE": "1"}
"""A compiled model would hide its layers from the probe."""


@dataclass(frozen=True, slots=True)
class RunPlan:
    """What the probe is to do in one run."""

    steps: int
    overrides: Mapping[str, bytes] = field(default_factory=dict)
    """The text to run in place of files on disk, by their paths in the workspace."""

    float32: bool = False
    """Whether to keep the program's own mixed precision from taking effect."""

    shadows: bool = False
    """Whether values get float32 shadows. TensorFlow and JAX then run with no graphs."""

    stops_at_nan: bool = False
    """Whether to end the run after the first step whose loss is inf or NaN."""

    times: bool = False
    """Whether only to time the steps."""

    autocast: Precision | None = None
    """The dtype of an autocast region to put round each torch model."""

    retrying: tuple[int, ...] | None = None
    """Set if the text has numbered operations. It lists those that must not be cast to half."""

    gpu: Gpu = "offered"


@dataclass(frozen=True, slots=True)
class ProcessResult:
    events: list[Event]
    status: int
    timed_out: bool
    output: str
    """The end of what the program printed."""

    refused: tuple[str, ...] = ()
    """The lines of its output that report a denied write."""


class Launcher:
    """Starts the runs of one program, one at a time. Closing it ends the fork server."""

    def __init__(
        self,
        program: Program,
        workspace: Workspace,
        scratch: Path,
        timeout: float,
        on_output: Callable[[str], None] | None = None,
    ) -> None:
        """`scratch` is a temporary folder, which is removed if ampfix is killed."""
        self.program = program
        self.workspace = workspace
        self.scratch = scratch.resolve()
        self.timeout = timeout
        self.on_output = on_output
        self._database_list = self.scratch / "copied_databases"
        """The large databases to copy. Adding one restarts the run: see `probe/databases.py`."""
        self._detects_imports = sys.platform == "linux" and not program.is_launcher
        """Whether the next run is to find out what the fork server must import."""
        self._server: StartRequest | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._supervisor = Supervisor(self.scratch)
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._supervisor.close()

    def run(
        self,
        plan: RunPlan,
        output: Path | None = None,
        on_step: Callable[[int], None] = lambda _steps: None,
    ) -> ProcessResult:
        """Run the program once. The files that it writes are moved to `output`, or discarded."""
        if self.program.is_sandboxed:
            sandbox.require()
        self._database_list.touch()
        while (outcome := self._attempt(plan, output, on_step)) is None:
            pass
        self._check_start(outcome)
        return outcome

    @contextmanager
    def _prepared(
        self, plan: RunPlan, conditions: Event | None = None
    ) -> Iterator[tuple[StartRequest, RunFolder, Path]]:
        """A start request, its mirror and its journal. `conditions` make it the fork server."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            plan_file, journal, log = (Path(name, part) for part in ("plan", "journal", "log"))
            writable = [self.scratch, *self.program.writable]
            folder = RunFolder(Path(name), self.workspace.root.resolve(), writable)
            with folder.laid_out() as (here, environment):
                journal.touch()
                log.touch()
                contents = self._plan_json(plan, Path(name)) | {
                    "journal": journal,
                    "folder": here,
                    "copied_databases": self._database_list,
                    "mirror": folder.arguments,
                    "detects_imports": self._detects_imports,
                    "conditions": conditions,
                }
                plan_file.write_text(json.dumps(contents, default=str), encoding="utf-8")
                forced = {**_ENVIRONMENT, **({} if plan.times else _UNCOMPILED), **environment}
                start = StartRequest(
                    method="server" if conditions else "spawn",
                    command=[self.program.python, launch.__file__, str(plan_file)],
                    environment={**_DEFAULT_ENVIRONMENT, **os.environ, **forced},
                    folder=here,
                    log=str(log),
                    writable=folder.writable if self.program.is_sandboxed else None,
                    links=folder.links_outside,
                )
                yield start, folder, journal

    def _attempt(
        self, plan: RunPlan, output: Path | None, on_step: Callable[[int], None]
    ) -> ProcessResult | None:
        """Start the program once. None means that it has to be started again."""
        list_size = self._list_size()
        with self._prepared(plan) as (start, folder, journal):
            # A fork inherits the server's sandbox.
            if self._server and self._server["writable"] == start["writable"]:
                start["method"] = "fork"
            else:
                self._server = None
            with open(start["log"], "rb") as log, journal.open("rb") as events:
                outcome = self._supervise(start, folder.mirror.top, log, events, on_step)
            if outcome is None:
                self._server = None
                return None
            for event in outcome.events:
                if event["event"] == "restart":
                    self._start_server(event["conditions"])
                    return None
            if self._list_size() > list_size:
                return None
            if outcome.status and shutil.disk_usage(self.scratch).free < _LEAST_FREE_BYTES:
                raise _disk_full()
            if output:
                folder.gather(output)
        return outcome

    def _list_size(self) -> int:
        return self._database_list.stat().st_size

    def _start_server(self, conditions: Event | None) -> None:
        """Start the fork server. With no `conditions`, all further runs are new processes."""
        self._server, self._detects_imports = None, False
        if conditions:
            self._server, _, _ = self._stack.enter_context(self._prepared(RunPlan(0), conditions))
            self._supervisor.start(self._server)

    def _plan_json(self, plan: RunPlan, folder: Path) -> dict[str, Any]:
        root = self.workspace.root.resolve()
        probe = Path(launch.__file__).resolve().parent
        paths = {os.path.normpath(root / path): path for path in self.workspace.sources}
        overrides = dict(plan.overrides)
        if self.program.is_notebook:
            path = paths.get(os.path.realpath(self.program.target))
            overrides |= self._notebook_code(path, overrides)
        return {field.name: getattr(plan, field.name) for field in fields(plan)} | {
            "command": self.program.command,
            # ampfix may itself lie in the repository, but its frames are not the user's.
            "paths": {at: path for at, path in paths.items() if not Path(at).is_relative_to(probe)},
            "overrides": {
                path: base64.b64encode(data).decode() for path, data in overrides.items()
            },
            "configs": self._configs(plan, folder),
            "edited": self._edited(plan),
            "scratch": self.scratch,
        }

    def _edited(self, plan: RunPlan) -> dict[str, list[int]]:
        sources = self.workspace.sources
        texts = {} if plan.float32 or plan.retrying is not None else plan.overrides
        return {
            p: ExecutedFile(sources[p], text).edited_lines
            for p, text in texts.items()
            if p in sources
        }

    def _configs(self, plan: RunPlan, folder: Path) -> dict[str, tuple[str, Path | None]]:
        """Map each config file's real path to its workspace path and its edited copy, if any."""
        configs = {}
        for number, path in enumerate(self.workspace.support):
            copy = folder / f"config-{number}" if path in plan.overrides else None
            if copy:
                copy.write_bytes(plan.overrides[path])
            if copy or not plan.times:  # Watching every `open` would count in the step time.
                configs[os.path.realpath(self.workspace.root / path)] = path, copy
        return configs

    def _notebook_code(self, path: str | None, overrides: Mapping[str, bytes]) -> dict[str, bytes]:
        """The Python code of a notebook, exactly as the analysis reads it."""
        name = self.program.target
        if path is None:
            reasons = (s.reason for s in self.workspace.skipped if name.endswith(s.path))
            raise AmpfixError(f"cannot run {name}: {next(reasons, 'it cannot be read')}")
        source = Source(path, overrides.get(path, self.workspace.sources[path].data), limited=False)
        try:
            code = source.code
        except UnreadableError as error:
            raise AmpfixError(f"cannot run {name}: {error}") from None
        if source.unread_cells:
            raise AmpfixError(f"cannot run {name}: {source.unread_cells[0]}")
        return {path: code}

    def _supervise(
        self,
        start: StartRequest,
        mirror: str,
        output: IO[bytes],
        journal: IO[bytes],
        on_step: Callable[[int], None],
    ) -> ProcessResult | None:
        """Wait for a run; None if there was no server to fork it. Paths lose their `mirror`."""
        events: list[Event] = []
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        deadline, has_ended, timed_out = time.monotonic() + self.timeout, False, False

        list_size = self._list_size()

        def catch_up() -> list[Event]:
            if self.on_output and (text := decoder.decode(output.read())):
                self.on_output(text.replace(mirror, ""))
            new = _new_events(journal, mirror)
            events.extend(new)
            return new

        self._supervisor.start(start)
        try:
            while not self._supervisor.has_ended(0.05) and self._list_size() == list_size:
                kinds = {event["event"] for event in catch_up()}
                if kinds & {"step", "tick"}:
                    on_step(sum(event["event"] in ("step", "tick") for event in events))
                if kinds & {"stop", "crashed"} and not has_ended:
                    deadline, has_ended = time.monotonic() + _GRACE, True
                if "restart" in kinds or time.monotonic() > deadline:
                    timed_out = not has_ended
                    break
        finally:
            status = self._supervisor.stop()
        if status is None:
            return None
        catch_up()
        output.seek(0)
        refused = tuple(line.replace(mirror, "") for line in sandbox.refusals(output))
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL))
        tail = output.read().decode(errors="replace").replace(mirror, "")
        return ProcessResult(events, status, timed_out, tail, refused)

    def _check_start(self, outcome: ProcessResult) -> None:
        python = self.program.python
        for event in outcome.events:
            if event["event"] == "refused":
                raise AmpfixError(f"{event['reason']} (the interpreter is {python})")
        if outcome.events or outcome.timed_out:
            return
        if outcome.status == launch.TOO_OLD:
            oldest = ".".join(map(str, launch.OLDEST))
            raise AmpfixError(f"{python} is too old: verify needs Python {oldest} or newer")
        reason = outcome.output.strip().rpartition("\n")[2]
        raise AmpfixError(f"{python} does not start as Python" + (f": {reason}" if reason else ""))


def _new_events(journal: IO[bytes], mirror: str) -> list[Event]:
    """The events written since the last call, without a line that is still being written."""
    lines, _, rest = journal.read().rpartition(b"\n")
    journal.seek(-len(rest), os.SEEK_CUR)
    lines = lines.replace(json.dumps(mirror)[1:-1].encode(), b"")
    try:
        return [json.loads(line) for line in lines.splitlines()]
    except ValueError:
        raise _disk_full() from None


def _disk_full() -> AmpfixError:
    return AmpfixError(f"a run filled {tempfile.gettempdir()}; set TMPDIR to a larger disk")
