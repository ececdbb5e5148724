"""Which parts of the probe each framework gets."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from . import float32, seeds, trainers
from .clock import Clock
from .healing import Healer
from .jax_graphs import JaxGraphs
from .journal import Journal
from .keras_layers import KerasLayers
from .keras_steps import KerasSteps
from .loops import Loops, with_cuts
from .replay import Replay
from .steps import Steps, stop
from .tf_graphs import Graphs
from .tf_losses import TapeLosses
from .torch_data import watch_conversions, watch_datasets
from .torch_layers import TorchLayers
from .torch_losses import TorchLosses
from .torch_steps import TorchSteps
from .torch_tensors import TorchTensors
from .updates import Updates

Hooks = dict[str, Callable[[Any], None]]


class Watch:
    """Follows the layers and the steps, and cuts the training short."""

    def __init__(self, plan: Mapping[str, Any], journal: Journal) -> None:
        self.plan = plan
        self.journal = journal
        self.steps = Steps(plan, journal)
        self.updates = Updates(plan, self.steps)
        self.replay = Replay(journal)
        self.healer = Healer(journal, plan["healing"] or ())
        self._has_spare = bool(plan["spare"])

    def install(self) -> Hooks:
        steps = self.steps
        steps.after_step.append(self.replay.end_first_step)
        Loops(steps).install()
        if self.plan["healing"] is not None:
            self.healer.install()
        self.journal.files.transform = with_cuts
        cut_lightning = functools.partial(trainers.cut_lightning, steps=steps)
        return {
            "torch": self._torch,
            "tensorflow": self._tensorflow,
            "keras": self._keras,
            "tf_keras": self._keras,
            "lightning.pytorch.trainer.call": cut_lightning,
            "pytorch_lightning.trainer.call": cut_lightning,
            "accelerate.accelerator": functools.partial(
                trainers.watch_accelerate, journal=self.journal
            ),
            "transformers.trainer_callback": functools.partial(
                trainers.cut_hugging_face, steps=steps
            ),
        }

    def finish(self) -> None:
        self.steps.count()
        self.replay.run()

    def _held(self, dtype: str) -> None:
        self.journal.once("held", dtype=dtype)
        if dtype == "float16" and not self._has_spare and self.journal.recording.writes:
            self._has_spare = True
            self.steps.extend(self.plan["spare_for_float16"])

    def _torch(self, torch: Any) -> None:
        seeds.seed_torch(torch)
        watch_conversions(torch, self.journal)
        watch_datasets(torch, self.journal)
        self.torch = TorchTensors(torch, self.journal.files)
        layers = TorchLayers(self.torch, self.updates, self.replay, self.plan["autocast"])
        self.healer.frameworks["torch"] = self.torch
        self.healer.layers.append(layers.layers)
        self.torch_losses = TorchLosses(torch, self.steps)
        for part in (layers, self.torch_losses, TorchSteps(layers, self.torch_losses)):
            part.install()
        if self.plan["float32"]:
            float32.hold_torch(torch, self._held, with_casts=True)

    def _tensorflow(self, tf: Any) -> None:
        seeds.seed_tensorflow(tf)
        self.graphs = Graphs(tf, self.journal)
        self.graphs.install()
        self.healer.frameworks["tensorflow"] = self.graphs
        if self.plan["eagerly"]:
            tf.config.run_functions_eagerly(True)
            self.steps.after_step.append(lambda: stop(self.journal))
        losses = TapeLosses(self.graphs, self.updates)
        losses.install()
        self.tf_steps = KerasSteps(
            self.graphs, self.updates, tf.convert_to_tensor, losses.note_scaling
        )
        self.tf_steps.watch_family(tf.compat.v1.train.Optimizer)
        if self.plan["float32"]:
            float32.hold_tensorflow(tf, self._held, lambda: bool(self.graphs.stack()))

    def _keras(self, keras: Any) -> None:
        steps = self._keras_steps(keras)
        steps.watch_keras(keras)
        layers = KerasLayers(keras, steps.tensors, self.updates, self.replay)
        layers.install()
        self.healer.layers.append(layers.layers)
        if isinstance(steps.tensors, Graphs):
            # A nested function reports its own layers, so those before it must come first.
            steps.tensors.before_function.append(layers.report_so_far)
        trainers.cut_keras_fit(keras, self.steps)
        if self.plan["float32"]:
            float32.hold_keras(keras, self._held)

    def _keras_steps(self, keras: Any) -> KerasSteps:
        backend = keras.backend.backend()
        if backend == "tensorflow":
            return self.tf_steps
        if backend == "torch":
            note = functools.partial(self.torch_losses.note_scaling, scale=1.0)
            return KerasSteps(self.torch, self.updates, keras.ops.convert_to_tensor, note)
        if backend != "jax":
            raise ValueError(f"it runs on {backend}, and verify needs tensorflow, torch or jax")
        seeds.seed_jax(sys.modules["jax"])
        graphs = JaxGraphs(sys.modules["jax"], self.journal.files)
        graphs.install(keras, self.steps)
        return KerasSteps(graphs, self.updates, keras.ops.convert_to_tensor, graphs.note_scaling)


class Timing:
    """Times the steps, and watches nothing else."""

    def __init__(self, plan: Mapping[str, Any], journal: Journal) -> None:
        self.clock = Clock(journal, plan["steps"] + plan["spare"])
        self.holds: bool = plan["float32"]

    def install(self) -> Hooks:
        return {"torch": self._torch, "keras": self._keras, "tf_keras": self._keras}

    def finish(self) -> None:
        """Each time has been written already."""

    def _torch(self, torch: Any) -> None:
        torch.manual_seed(seeds.SEED)
        self.clock.watch_torch(torch)
        if self.holds:
            float32.hold_torch(torch, lambda _: None, with_casts=False)

    def _keras(self, keras: Any) -> None:
        backend = keras.backend.backend()
        if backend == "tensorflow":
            self.clock.watch_tensorflow(sys.modules["tensorflow"])
        elif backend == "jax":
            self.clock.watch_jax(sys.modules["jax"])
        self.clock.watch_keras(keras)
        if self.holds:
            float32.hold_keras(keras, lambda _: None)
