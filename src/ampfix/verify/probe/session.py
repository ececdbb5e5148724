"""Installs the probe, runs the program, and reports how that ended."""

from __future__ import annotations

import json
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from . import commands, crashes, execution, fork_server, seeds, subprocesses, trackers
from .devices import Devices
from .files import Files, override_configs
from .instrumentation import Instrumentation, TimingInstrumentation
from .journal import Journal, exit_now
from .mirror import Mirror
from .native_io import redirect
from .patching import Function, ImportWatcher, around
from .redirection import Redirection


def _read(plan_file: str) -> Any:
    with open(plan_file, encoding="utf-8") as stream:
        return json.load(stream)


def _redirect(plan: Any) -> Redirection:
    return redirect(Mirror(*plan["mirror"]), plan["copied_databases"])


class _Session:
    def __init__(self, plan_file: str, server: fork_server.Server | None = None) -> None:
        self.plan = _read(plan_file)
        self.plan_file = plan_file
        self.redirection = server.redirection if server else _redirect(self.plan)
        self.files = Files(self.plan["paths"], self.plan["overrides"], self.redirection.real_path)
        self.journal = Journal(self.plan, self.files)
        self.devices = Devices(self.plan, self.journal, self.refuse)
        kind = TimingInstrumentation if self.plan["times"] else Instrumentation
        self.instrumentation = kind(self.plan, self.journal)

    def install(self) -> None:
        self.files.loaded = lambda path: self.journal.once("loaded", path=path)
        self.files.install_overrides()
        override_configs(self.plan["configs"], self.files)
        trackers.switch_off(f"{self.plan_file}-mlflow")
        seeds.seed_python(self.files)
        self.devices.install()
        hooks = {"numpy.random": seeds.seed_numpy, **self.instrumentation.install()}
        ImportWatcher({name: self._guarded(hook) for name, hook in hooks.items()}).install()
        commands.watch(self.redirection.mirror, self.journal)
        subprocesses.install(
            self.plan_file, self.journal, self.plan["paths"].values(), self.instrumentation.finish
        )

        @around(threading, "excepthook")
        def thread_failed(original: Function, failure: Any) -> None:
            original(failure)
            if not isinstance(failure.exc_value, SystemExit):
                self.report(failure.exc_value)

    def _guarded(self, hook: Callable[[Any], None]) -> Callable[[Any], None]:
        """Wrap a hook, so that a failure to patch a framework is not blamed on the program."""

        def guarded(module: Any) -> None:
            try:
                hook(module)
            except Exception as error:
                name = f"{module.__name__} {getattr(module, '__version__', '')}".strip()
                self.refuse(f"cannot watch {name} ({module.__file__}): {error}")

        return guarded

    def refuse(self, reason: str) -> None:
        self.journal.write("refused", reason=reason)
        exit_now(1)

    def report(self, error: BaseException) -> None:
        self.devices.refuse_for_lack_of_gpu(error)
        self.journal.write("error", step=self.journal.step, **crashes.describe(error, self.files))


def install(plan_file: str, server: fork_server.Server | None = None) -> _Session:
    session = _Session(plan_file, server)
    session.install()
    return session


def run_program(plan_file: str, command: Sequence[str], has_script_folder: bool) -> None:
    server, is_first = None, not command
    if (plan := _read(plan_file))["conditions"]:
        server = fork_server.Server(plan, _redirect(plan))
        plan_file = server.fork_runs()
    session = install(plan_file, server)
    session.journal.write("start")
    if server:
        fork_server.PreloadedImporter(session.journal, server, session.plan["times"])
    elif is_first and plan["detects_imports"]:
        fork_server.ImportDetector(session.journal)
    command = command or list(map(session.redirection.in_command, session.plan["command"]))
    try:
        execution.run(command, session.files, has_script_folder)
    except execution.NoSuchModuleError as error:
        session.refuse(f"there is no module named {error}")
    except SystemExit as error:
        if error.code not in (0, None):
            session.report(error)
        session.instrumentation.finish()
        raise
    except BaseException as error:
        session.report(error)
        traceback.print_exc()
        session.instrumentation.finish()
        if is_first:
            session.journal.write("crashed")
        exit_now(1)
    session.instrumentation.finish()
