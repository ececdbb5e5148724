"""Installs the parts of the probe that each framework needs, as it is imported."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from . import force_float32, seeds, trainers
from .clock import Clock
from .jax import memory as jax_memory
from .jax.graphs import JaxGraphs
from .jax.shadows import JaxShadows
from .journal import Journal
from .keras.layers import KerasLayers
from .keras.memory import Memory
from .keras.steps import KerasSteps
from .line_coverage import Reached
from .loops import Loops, with_cuts
from .retrying import Retrier
from .shadows.measurements import Measurements
from .shadows.schedule import Schedule
from .steps import Steps
from .tensorflow import memory as tf_memory
from .tensorflow.graphs import Graphs
from .tensorflow.losses import TapeLosses
from .tensorflow.shadows import TensorFlowShadows
from .torch.data import watch_conversions, watch_datasets
from .torch.dispatch_mode import Shadowing
from .torch.layers import TorchLayers
from .torch.losses import TorchLosses
from .torch.shadows import TorchShadows
from .torch.steps import TorchSteps
from .torch.tensors import TorchTensors
from .updates import Updates

Hooks = dict[str, Callable[[Any], None]]

_ACTIVATION_BYTES: dict[str, Callable[..., int | None]] = {
    "tensorflow": tf_memory.activation_bytes,
    "jax": jax_memory.activation_bytes,
}


class Instrumentation:
    """The full instrumentation: records layers, steps and shadows, and cuts the training short."""

    def __init__(self, plan: Mapping[str, Any], journal: Journal) -> None:
        self.plan = plan
        self.journal = journal
        self.steps = Steps(plan, journal)
        self.updates = Updates(self.steps)
        self.schedule = Schedule(self.steps, plan["shadows"])
        self.measurements = Measurements(self.schedule)
        self.retrier = Retrier(journal, plan["retrying"] or ())
        self._memories: list[Memory] = []

    def install(self) -> Hooks:
        steps = self.steps
        Loops(steps).install()
        if self.plan["retrying"] is not None:
            self.retrier.install()
        marks = Reached(self.plan["edited"], self.plan["float32"], self.journal)
        marks.install()
        self.journal.files.transform = lambda tree, name: marks.marked(with_cuts(tree, name), name)
        return {
            "torch": self._torch,
            "torch.distributed.fsdp.sharded_grad_scaler": lambda module: (
                self.torch_steps.watch_scaler(module.ShardedGradScaler)
            ),
            "torch.export": lambda module: self.shadowing.pause_during_export(module),
            "torch.onnx": lambda module: self.shadowing.pause_during_export(module),
            "tensorflow": self._tensorflow,
            "keras": self._keras,
            "tf_keras": self._keras,
            **{name: functools.partial(hook, steps=steps) for name, hook in trainers.HOOKS.items()},
        }

    def finish(self) -> None:
        self.steps.count()
        if not self.journal.is_training:
            self.schedule.report_work()
        for memory in self._memories:
            with self.schedule.paused():
                memory.report()

    def _on_suppressed(self, dtype: str) -> None:
        self.journal.once("half-suppressed", dtype=dtype)

    def _torch(self, torch: Any) -> None:
        torch.manual_seed(seeds.SEED)
        watch_conversions(torch, self.journal)
        watch_datasets(torch, self.journal)
        tensors = self.retrier.frameworks["torch"] = TorchTensors(torch, self.journal.files)
        self.shadowing = Shadowing(TorchShadows(tensors, self.measurements))
        layers = TorchLayers(self.shadowing, self.updates, self.plan["autocast"])
        self.retrier.layers.append(layers.layers)
        self.torch_losses = TorchLosses(tensors, self.shadowing.checks)
        self.torch_steps = TorchSteps(tensors, self.torch_losses, self.updates)
        for part in (layers, self.torch_losses, self.torch_steps):
            part.install()
        if self.plan["shadows"]:
            self.shadowing.install()
        if self.plan["float32"]:
            force_float32.patch_torch(torch, self._on_suppressed, with_casts=True)

    def _tensorflow(self, tf: Any) -> None:
        tf.random.set_seed(seeds.SEED)
        graphs = self.retrier.frameworks["tensorflow"] = Graphs(tf, self.journal)
        graphs.install()
        shadows = TensorFlowShadows(graphs, self.measurements)
        if self.plan["shadows"]:
            shadows.install()
        losses = TapeLosses(graphs, shadows.checks, self.updates)
        losses.install()
        self.tf_steps = KerasSteps(
            shadows.checks, self.updates, tf.convert_to_tensor, losses.note_scaling
        )
        self.tf_steps.watch_family(tf.compat.v1.train.Optimizer)
        if self.plan["float32"]:
            force_float32.patch_tensorflow(tf, self._on_suppressed, lambda: bool(graphs.stack()))

    def _keras(self, keras: Any) -> None:
        steps = self._keras_steps(keras)
        steps.watch_keras(keras)
        memory = None
        if measure := _ACTIVATION_BYTES.get(keras.backend.backend()):
            self._memories.append(memory := Memory(steps.tensors, self.journal, measure))
        layers = KerasLayers(keras, steps.checks, self.updates, memory)
        layers.install()
        self.retrier.layers.append(layers.layers)
        if isinstance(steps.tensors, Graphs):
            # A nested function reports its own layers, so those before it must come first.
            steps.tensors.before_function.append(layers.report_so_far)
        trainers.cut_keras_fit(keras, self.steps)
        if self.plan["shadows"] and keras.backend.backend() != "torch":
            trainers.cut_keras_evaluation(keras)
        if self.plan["float32"]:
            force_float32.patch_keras(keras, self._on_suppressed)

    def _keras_steps(self, keras: Any) -> KerasSteps:
        backend = keras.backend.backend()
        if backend == "tensorflow":
            return self.tf_steps
        as_tensor = keras.ops.convert_to_tensor
        if backend == "torch":
            note = functools.partial(self.torch_losses.note_scaling, scale=1.0)
            return KerasSteps(self.shadowing.checks, self.updates, as_tensor, note)
        if backend != "jax":
            raise ValueError(f"it runs on {backend}, and verify needs tensorflow, torch or jax")
        graphs = JaxGraphs(sys.modules["jax"], self.journal.files)
        shadows = JaxShadows(graphs, self.measurements)
        graphs.install(keras, self.steps, shadows.checks.loss)
        if self.plan["shadows"]:
            shadows.install(keras)
        return KerasSteps(shadows.checks, self.updates, as_tensor, graphs.note_scaling)


class TimingInstrumentation:
    """The instrumentation of a timing run, which only times the steps."""

    def __init__(self, plan: Mapping[str, Any], journal: Journal) -> None:
        self.clock = Clock(journal, plan["steps"])
        self.forces_float32: bool = plan["float32"]

    def install(self) -> Hooks:
        return {"torch": self._torch, "keras": self._keras, "tf_keras": self._keras}

    def finish(self) -> None:
        """Nothing is left to write."""

    def _torch(self, torch: Any) -> None:
        torch.manual_seed(seeds.SEED)
        self.clock.watch_torch(torch)
        if self.forces_float32:
            force_float32.patch_torch(torch, lambda _: None, with_casts=False)

    def _keras(self, keras: Any) -> None:
        backend = keras.backend.backend()
        if backend == "tensorflow":
            self.clock.watch_tensorflow(sys.modules["tensorflow"])
        elif backend == "jax":
            self.clock.watch_jax(sys.modules["jax"])
        self.clock.watch_keras(keras)
        if self.forces_float32:
            force_float32.patch_keras(keras, lambda _: None)
