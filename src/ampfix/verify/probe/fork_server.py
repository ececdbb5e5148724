"""The fork server, which imports the framework once and forks each run. Linux only.

The first run is a new process. It ends at its first import of a framework, and reports the
conditions that this import could depend on. The server imports the framework under the same
conditions, and removes it from `sys.modules`. A forked run gets it back when it imports it, if the
conditions are still the same. Otherwise it asks to be restarted as a new process.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import gc
import importlib
import json
import multiprocessing.process
import os
import pkgutil
import random
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NoReturn

from .journal import Journal
from .launch import FRAMEWORKS
from .mirror import Mirror
from .patching import Function, ImportWatcher, around
from .redirection import Redirection, direct
from .trackers import SETTINGS

_FRAMEWORK_VARIABLES = ("KERAS_", "TF_", "TORCH", "PYTORCH_", "XLA_", "JAX_", "CUDA_", "CUBLAS_")
"""Only the frameworks read these, so the server can set them before all its imports."""

_NOT_READ_ON_IMPORT = ("CUDA_VISIBLE_DEVICES", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK")
"""The first is read when a GPU starts, which rules out forks. scikit-learn sets the rest."""

_PR_SET_PDEATHSIG = 1


def _environment_changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}


def _apply_environment(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _keras_settings() -> str | None:
    home = os.environ.get("KERAS_HOME") or os.path.expanduser("~/.keras")
    with contextlib.suppress(OSError), open(f"{home}/keras.json", encoding="latin-1") as file:
        return file.read()
    return None


def _random_state() -> list[Any]:
    """The random states of Python and NumPy, in JSON's types. Importing Keras uses both."""
    numpy_random = sys.modules.get("numpy.random")
    state = [random.getstate(), numpy_random.get_state() if numpy_random else None]
    return list(json.loads(json.dumps(state, default=lambda array: array.tolist())))


def _set_random_state(state: list[Any]) -> None:
    (version, words, gauss), of_numpy = state
    random.setstate((version, tuple(words), gauss))
    if of_numpy:
        importlib.import_module("numpy.random").set_state(of_numpy)


def _stubs() -> set[str]:
    """The modules that the program has blocked or replaced in `sys.modules`."""
    return {
        name
        for name, module in list(sys.modules.items())
        if not (isinstance(module, ModuleType) and _attributes(module).get("__spec__"))
    }


def _attributes(module: ModuleType) -> Any:
    """A module's `__dict__`. `getattr` and `vars` would load a lazy module."""
    return object.__getattribute__(module, "__dict__")


class _ImportInterceptor(MetaPathFinder):
    """A finder that intercepts a run's first import of a framework."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._environment = dict(os.environ)
        self._stubs = _stubs()
        self._cores = os.sched_getaffinity(0)
        self._path = list(sys.path)
        # After the probe's import watchers, which wrap the loader that this returns.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def conditions(self, name: str) -> dict[str, Any] | None:
        """What the server needs to import `name` as this process would. None if it cannot."""
        changes = _environment_changes(self._environment, os.environ)
        changes = {key: value for key, value in changes.items() if key not in _NOT_READ_ON_IMPORT}
        if (
            not all(key.startswith(_FRAMEWORK_VARIABLES) for key in changes)
            or sys.path[-len(self._path) :] != self._path
            or len(sys.path) > len(self._path) + 1  # The script's folder comes first.
            or os.sched_getaffinity(0) != self._cores
        ):
            return None
        local = sorted(module.name for module in pkgutil.iter_modules(sys.path[: -len(self._path)]))
        return {
            "module": name,
            "environment": changes,
            "keras": _keras_settings(),
            "local": local,
            "random": _random_state(),
        }

    def restart(self, conditions: dict[str, Any] | None) -> NoReturn:
        self.journal.write("restart", conditions=conditions)
        os._exit(0)


class ImportDetector(_ImportInterceptor):
    """Ends the first run where it imports a framework, if a server could do that import."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self._process = os.getpid()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in FRAMEWORKS or not (spec := PathFinder.find_spec(name, path)):
            return None

        # A library may only check that the framework is installed, and never load it.
        @around(spec.loader, "exec_module")
        def load(original: Function, module: Any) -> None:
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                is_plain = getattr(spec, "_initializing", False)  # False for a lazy import.
                if (
                    is_plain
                    and os.getpid() == self._process
                    and (conditions := self.conditions(name))
                ):
                    self.restart(conditions)
            original(module)

        return spec


class _Loader:
    """Each import needs its own loader, since the probe's import watchers patch it."""

    def __init__(self, load: Callable[[str], None]) -> None:
        self._load = load

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        self._load(module.__name__)


class PreloadedImporter(_ImportInterceptor):
    """Gives a forked run the framework that the server has imported."""

    def __init__(self, journal: Journal, server: Server, times: bool) -> None:
        super().__init__(journal)
        self._server = server
        self._times = times
        self._numpy_state = _random_state()[1]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in FRAMEWORKS or name not in self._server.modules:
            return None
        spec: ModuleSpec = copy.copy(_attributes(self._server.modules[name])["__spec__"])
        spec.loader = _Loader(self._load)  # type: ignore[assignment]
        return spec

    def _load(self, name: str) -> None:
        server = self._server
        stubs = {stub.partition(".")[0] for stub in _stubs() - self._stubs - {"__main__"}}
        conditions = self.conditions(name)
        is_unused = conditions and conditions["random"][1] == self._numpy_state
        if conditions and is_unused and not server.conditions["random"][1]:
            conditions["random"][1] = None  # A new process would have no NumPy state yet.
        if conditions != server.conditions or stubs & server.requested:
            self.restart(None)
        sys.meta_path.remove(self)
        sys.modules.update(server.modules)
        sys.path += server.added_path
        _apply_environment(server.added_environment)
        _set_random_state(server.random_state)
        if self._times and "torch" in sys.modules:
            # The server's torch has its compiler off.
            for owner in ("torch._dynamo", "torch._dynamo.eval_frame"):
                around(sys.modules.get(owner), "optimize")(lambda *_, **__: self.restart(None))
        for finder in sys.meta_path[::-1]:
            if isinstance(finder, ImportWatcher):
                finder.catch_up()


def _descriptors() -> set[str]:
    """The open file descriptors. Forks could not share new ones, such as a GPU's."""
    paths = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
    return {path for path in paths if os.path.exists(path)}


class Server:
    def __init__(self, plan: Mapping[str, Any], redirection: Redirection) -> None:
        """`redirection` is installed before the import, as it is in a new process."""
        self.redirection = redirection
        self.conditions: dict[str, Any] = plan["conditions"]
        self.requested: set[str] = set()
        """The top-level modules that the import asked for, found or not."""

        environment, path = dict(os.environ), list(sys.path)
        _apply_environment({**SETTINGS, **self.conditions["environment"]})
        before = dict(os.environ)
        self._import(plan["paths"])
        self.random_state = _random_state()
        if not self.conditions["random"][1]:
            self.random_state[1] = None  # The probe seeds NumPy after an import that brings it in.
        self.added_environment = _environment_changes(before, os.environ)
        self.added_path = [folder for folder in sys.path if folder not in path]
        _apply_environment(_environment_changes(os.environ, environment))
        sys.path[:] = path
        names = [name for name in sys.modules if name.partition(".")[0] in FRAMEWORKS]
        self.modules = {name: sys.modules.pop(name) for name in names}

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> None:
        if path is None:
            self.requested.add(name)

    def _import(self, users_files: Collection[str]) -> None:
        """Import the framework. Exit if forked runs would then differ from new processes."""
        with direct():
            descriptors = _descriptors()
        if _keras_settings() != self.conditions["keras"]:
            sys.exit("the program writes Keras's settings")
        sys.meta_path.insert(0, self)
        gc.disable()
        _set_random_state(self.conditions["random"])
        importlib.import_module(self.conditions["module"])
        if "torch" in sys.modules:
            # Every optimizer imports the first, and so does the stand-in for a GPU.
            for name in ("torch._dynamo", ".cuda.standin"):
                with contextlib.suppress(Exception):
                    importlib.import_module(name, __package__)
        gc.freeze()  # Forked runs then neither copy these objects nor collect them at exit.
        gc.enable()
        sys.meta_path.remove(self)
        files = (getattr(sys.modules.get(name), "__file__", None) for name in self.requested)
        is_own = any(self.redirection.real_path(file) in users_files for file in files if file)
        if is_own or self.requested.intersection(self.conditions["local"]):
            sys.exit("the framework would import a file of the program's")
        # OpenBLAS ends its threads before a fork, and starts them again when they are needed.
        if not (trial := os.fork()):
            os._exit(0)
        os.waitpid(trial, 0)
        with direct():
            if _descriptors() - descriptors or _has_threads():
                sys.exit("the import has started a thread, or left a file or a device open")

    def fork_runs(self) -> str:
        """Serve the supervisor on standard input. Returns the plan's path, in each forked run."""
        supervisor, supervisor_id = Connection(0), os.getppid()
        while True:
            request = json.loads(supervisor.recv_bytes())
            if intermediate := os.fork():
                os.waitpid(intermediate, 0)
            elif os.fork():
                os._exit(0)
            else:
                break
        # As an orphan, the run becomes a child of the supervisor, as a new process would be.
        intermediate = os.getppid()
        while intermediate != supervisor_id and os.getppid() == intermediate:
            time.sleep(0.001)
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        supervisor.send_bytes(str(os.getpid()).encode())
        supervisor.close()
        with direct():
            self._enter_run(request)
        return str(request["plan"])

    def _enter_run(self, request: Mapping[str, Any]) -> None:
        """Switch to the run's own streams, folder, mirror and environment."""
        os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # It gets the free number, 0.
        with open(request["log"], "ab") as log:
            for number in (1, 2):
                os.dup2(log.fileno(), number)
        with open(request["plan"], encoding="utf-8") as stream:
            plan = json.load(stream)
        os.chdir(plan["folder"])
        vars(multiprocessing.process)["ORIGINAL_DIR"] = plan["folder"]
        mirror = self.redirection.mirror
        top, temporary = mirror.top, os.environ.get("TMPDIR", "")
        vars(mirror).update(vars(Mirror(*plan["mirror"])))
        # Python has resolved the relative entries of PYTHONPATH.
        sys.path[:] = [folder.replace(top, mirror.top) for folder in sys.path]
        importlib.invalidate_caches()
        _apply_environment(request["environment"])
        tempfile.tempdir = None
        for name, value in self.added_environment.items():
            if value and "TMPDIR" in request["environment"]:
                self.added_environment[name] = value.replace(temporary, os.environ["TMPDIR"])


def _has_threads() -> bool:
    """Whether other threads exist. One that was just joined may be listed a moment longer."""
    for _ in range(20):
        if len(os.listdir("/proc/self/task")) == 1:
            return False
        time.sleep(0.01)
    return True
