"""Installs the probe, and runs the program as `python SCRIPT` or `python -m MODULE` would."""

from __future__ import annotations

import builtins
import importlib.util
import json
import multiprocessing.spawn
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from . import seeds
from .files import Files
from .journal import Journal, leave
from .keras_layers import KerasLayers, hold_keras_in_float32
from .keras_steps import TapeSteps, watch_keras_on_torch
from .patching import Function, ImportWatcher, around
from .tf_graphs import Graphs
from .torch_data import watch_conversions, watch_datasets
from .torch_layers import TorchLayers, hold_torch_in_float32
from .torch_steps import TorchSteps


class _Session:
    def __init__(self, plan_file: str) -> None:
        with open(plan_file, encoding="utf-8") as stream:
            self.plan = json.load(stream)
        self.plan_file = plan_file
        self.files = Files(self.plan["paths"], self.plan["served"])
        self.journal = Journal(self.plan, self.files)

    def install(self) -> None:
        self.files.serve(lambda path: self.journal.once("loaded", path=path))
        seeds.seed_python(self.files)
        hooks = {
            "numpy.random": seeds.seed_numpy,
            "torch": self._watch_torch,
            "tensorflow": self._watch_tensorflow,
            "keras": self._watch_keras,
            "tf_keras": self._watch_keras,
        }
        ImportWatcher({name: self._guarded(hook) for name, hook in hooks.items()}).install()

        @around(multiprocessing.spawn, "get_preparation_data")
        def with_probe(original: Function, name: str) -> Any:
            return {**original(name), "ampfix": _StartsProbe(self.plan_file)}

        @around(threading, "excepthook")
        def thread_failed(original: Function, failure: Any) -> None:
            original(failure)
            if not isinstance(failure.exc_value, SystemExit):
                self.report(failure.exc_value)

    def _guarded(self, hook: Callable[[Any], None]) -> Callable[[Any], None]:
        """A framework that cannot be patched must not look like a fault in the program."""

        def guarded(module: Any) -> None:
            try:
                hook(module)
            except Exception as error:
                name = f"{module.__name__} {getattr(module, '__version__', '')}".strip()
                self.refuse(f"cannot watch {name} ({module.__file__}): {error}")

        return guarded

    def _watch_torch(self, torch: Any) -> None:
        replaced = seeds.seed_torch(torch) + watch_conversions(torch, self.journal)
        for function in replaced:
            # TorchScript knows its operators by identity, and cannot compile a wrapper.
            torch.jit._builtins._register_builtin(function, f"aten::{function.__name__}")
        watch_datasets(torch, self.journal)
        TorchLayers(torch, self.journal, self.plan["autocast"]).install()
        self.torch_steps = TorchSteps(torch, self.journal)
        self.torch_steps.install()
        if self.plan["float32"]:
            hold_torch_in_float32(torch)

    def _watch_tensorflow(self, tf: Any) -> None:
        seeds.seed_tensorflow(tf)
        self.graphs = Graphs(tf, self.journal)
        self.graphs.install()
        self.tape_steps = TapeSteps(tf, self.journal, self.graphs, bool(self.plan["skip"]))
        self.tape_steps.install()

    def _watch_keras(self, keras: Any) -> None:
        backend = keras.backend.backend()
        if backend == "tensorflow":
            KerasLayers(keras, self.journal, self.graphs).install()
            self.tape_steps.watch_optimizers(keras)
        elif backend == "torch":
            watch_keras_on_torch(keras, self.journal, self.torch_steps)
        else:
            self.refuse(f"Keras runs on {backend} here; verify needs tensorflow or torch")
        if self.plan["float32"]:
            hold_keras_in_float32(keras)

    def refuse(self, reason: str) -> None:
        self.journal.write("refused", reason=reason)
        leave(1)

    def report(self, error: BaseException) -> None:
        try:
            message = str(error)
        except Exception:
            message = ""
        self.journal.write(
            "error",
            type=type(error).__name__,
            message=message,
            trace=self.files.trace(error, message),
            missing=error.name if isinstance(error, ModuleNotFoundError) else None,
        )


class _StartsProbe:
    """Unpickling this installs the probe in a spawned worker, before it imports the program."""

    def __init__(self, plan_file: str) -> None:
        self.plan_file = plan_file

    def __reduce__(self) -> tuple[Any, ...]:
        launcher = os.path.join(os.path.dirname(__file__), "launch.py")
        return runpy.run_path, (launcher, {"PLAN": self.plan_file}, "__ampfix_worker__")


def install(plan_file: str) -> _Session:
    session = _Session(plan_file)
    session.install()
    return session


def run_program(plan_file: str, has_script_folder: bool) -> None:
    session = install(plan_file)
    plan = session.plan
    session.journal.write("start")
    main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.modules["_ampfix_launch"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv[:] = [plan["target"], *plan["arguments"]]
    if has_script_folder:
        folder = os.path.dirname(os.path.realpath(plan["target"]))
        sys.path.insert(0, os.getcwd() if plan["is_module"] else folder)
    try:
        if plan["is_module"]:
            _run_module(session, plan["target"])
        else:
            _run_script(main, os.path.abspath(plan["target"]))
    except SystemExit as error:
        if error.code not in (0, None):
            session.report(error)
        raise
    except BaseException as error:
        session.report(error)
        session.journal.write("crashed")
        traceback.print_exc()
        leave(1)


def _run_script(main: ModuleType, filename: str) -> None:
    loader = SourceFileLoader("__main__", filename)
    vars(main).update(__file__=filename, __loader__=loader, __cached__=None)
    exec(loader.get_code("__main__") or "", vars(main))


def _run_module(session: _Session, name: str) -> None:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec is None:
        session.refuse(f"there is no module named {name}")
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]
