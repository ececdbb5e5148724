"""The fork server, which imports the framework once and forks each run. Linux only.

The first run starts afresh, and ends at its first import of a framework with a record of what that
import would depend on. The server imports the framework under the same conditions, and takes it out
of `sys.modules`. A forked run gets it back when it imports it, if the conditions are still the
same. Otherwise it asks to be started afresh.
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

_OF_FRAMEWORKS = ("KERAS_", "TF_", "TORCH", "PYTORCH_", "XLA_", "JAX_", "CUDA_", "CUBLAS_")
"""No library but the frameworks reads these, so the server can set them before all its imports."""

_NOT_READ_ON_IMPORT = ("CUDA_VISIBLE_DEVICES", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK")
"""The first is read when a GPU is started, which rules forks out. scikit-learn sets the others."""

_PR_SET_PDEATHSIG = 1


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}


def _apply(changes: Mapping[str, str | None]) -> None:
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
    """Python's and NumPy's, as JSON gives it back. Importing Keras draws from both."""
    numpy_random = sys.modules.get("numpy.random")
    state = [random.getstate(), numpy_random.get_state() if numpy_random else None]
    return list(json.loads(json.dumps(state, default=lambda array: array.tolist())))


def _set_random_state(state: list[Any]) -> None:
    (version, words, gauss), of_numpy = state
    random.setstate((version, tuple(words), gauss))
    if of_numpy:
        importlib.import_module("numpy.random").set_state(of_numpy)


def _stubs() -> set[str]:
    """The modules that were blocked or replaced by hand."""
    return {
        name
        for name, module in list(sys.modules.items())
        if not (isinstance(module, ModuleType) and _attributes(module).get("__spec__"))
    }


def _attributes(module: ModuleType) -> Any:
    """`getattr` and `vars` would load a lazy module."""
    return object.__getattribute__(module, "__dict__")


class _Gate(MetaPathFinder):
    """A finder that stands before a run's first import of a framework."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._environment = dict(os.environ)
        self._stubs = _stubs()
        self._cores = os.sched_getaffinity(0)
        self._path = list(sys.path)
        # Behind the probe's watchers, which wrap the loader that this gives them.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def conditions(self, name: str) -> dict[str, Any] | None:
        """What the server needs to import `name` as this process would; None if it cannot."""
        changes = _changes(self._environment, os.environ)
        changes = {key: value for key, value in changes.items() if key not in _NOT_READ_ON_IMPORT}
        if (
            not all(key.startswith(_OF_FRAMEWORKS) for key in changes)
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

    def start_again(self, conditions: dict[str, Any] | None) -> NoReturn:
        self.journal.write("start-again", conditions=conditions)
        os._exit(0)


class Scout(_Gate):
    """Ends the first run where it imports a framework, unless no server could stand in for that."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self._process = os.getpid()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in FRAMEWORKS or not (spec := PathFinder.find_spec(name, path)):
            return None

        # A library may only be asking whether the framework is there, and never load it.
        @around(spec.loader, "exec_module")
        def load(original: Function, module: Any) -> None:
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                is_plain = getattr(spec, "_initializing", False)  # As a lazy import is not.
                if (
                    is_plain
                    and os.getpid() == self._process
                    and (conditions := self.conditions(name))
                ):
                    self.start_again(conditions)
            original(module)

        return spec


class _Loader:
    """Each look-up needs one of its own, since the probe's watchers patch it."""

    def __init__(self, load: Callable[[str], None]) -> None:
        self._load = load

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        self._load(module.__name__)


class Handover(_Gate):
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
            conditions["random"][1] = None  # Afresh, NumPy's generator would not be there yet.
        if conditions != server.conditions or stubs & server.looked_for:
            self.start_again(None)
        sys.meta_path.remove(self)
        sys.modules.update(server.modules)
        sys.path += server.added_path
        _apply(server.added_environment)
        _set_random_state(server.random_state)
        if self._times and "torch" in sys.modules:
            # The server's torch has its compiler off.
            for owner in ("torch._dynamo", "torch._dynamo.eval_frame"):
                around(sys.modules.get(owner), "optimize")(lambda *_, **__: self.start_again(None))
        for finder in sys.meta_path[::-1]:
            if isinstance(finder, ImportWatcher):
                finder.catch_up()


def _descriptors() -> set[str]:
    """Those that forks could not share, such as a GPU's."""
    paths = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
    return {path for path in paths if os.path.exists(path)}


class Server:
    def __init__(self, plan: Mapping[str, Any], redirection: Redirection) -> None:
        """`redirection` is installed before the import, as in a run that starts afresh."""
        self.redirection = redirection
        self.conditions: dict[str, Any] = plan["conditions"]
        self.looked_for: set[str] = set()
        """The top-level modules that the import asked for, found or not."""

        environment, path = dict(os.environ), list(sys.path)
        _apply({**SETTINGS, **self.conditions["environment"]})
        before = dict(os.environ)
        self._import(plan["paths"])
        self.random_state = _random_state()
        if not self.conditions["random"][1]:
            self.random_state[1] = None  # The probe seeds NumPy after an import that brings it in.
        self.added_environment = _changes(before, os.environ)
        self.added_path = [folder for folder in sys.path if folder not in path]
        _apply(_changes(os.environ, environment))
        sys.path[:] = path
        names = [name for name in sys.modules if name.partition(".")[0] in FRAMEWORKS]
        self.modules = {name: sys.modules.pop(name) for name in names}

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> None:
        if path is None:
            self.looked_for.add(name)

    def _import(self, users_files: Collection[str]) -> None:
        """Exits if forks would differ from fresh runs."""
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
        gc.freeze()  # The runs then neither copy nor, as they exit, collect all this.
        gc.enable()
        sys.meta_path.remove(self)
        files = (getattr(sys.modules.get(name), "__file__", None) for name in self.looked_for)
        is_own = any(self.redirection.real_path(file) in users_files for file in files if file)
        if is_own or self.looked_for.intersection(self.conditions["local"]):
            sys.exit("the framework would import a file of the program's")
        # OpenBLAS ends its threads before a fork, and starts them again when they are needed.
        if not (trial := os.fork()):
            os._exit(0)
        os.waitpid(trial, 0)
        with direct():
            if _descriptors() - descriptors or _has_threads():
                sys.exit("the import has started a thread, or left a file or a device open")

    def fork_runs(self) -> str:
        """Returns in each run, with its plan's file. Standard input leads to the keeper."""
        keeper, keeper_id = Connection(0), os.getppid()
        while True:
            request = json.loads(keeper.recv_bytes())
            if go_between := os.fork():
                os.waitpid(go_between, 0)
            elif os.fork():
                os._exit(0)
            else:
                break
        # As an orphan, the run becomes the keeper's own child, like one that starts afresh.
        go_between = os.getppid()
        while go_between != keeper_id and os.getppid() == go_between:
            time.sleep(0.001)
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        keeper.send_bytes(str(os.getpid()).encode())
        keeper.close()
        with direct():
            self._move_in(request)
        return str(request["plan"])

    def _move_in(self, request: Mapping[str, Any]) -> None:
        """Take the run's own streams, folder, mirror and environment."""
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
        _apply(request["environment"])
        tempfile.tempdir = None
        for name, value in self.added_environment.items():
            if value and "TMPDIR" in request["environment"]:
                self.added_environment[name] = value.replace(temporary, os.environ["TMPDIR"])


def _has_threads() -> bool:
    """One that has just been joined may be listed for a moment more."""
    for _ in range(20):
        if len(os.listdir("/proc/self/task")) == 1:
            return False
        time.sleep(0.01)
    return True
