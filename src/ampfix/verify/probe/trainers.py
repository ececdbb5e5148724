"""Ends the training loops of Keras `fit` and of trainer libraries, as early stopping would."""

from __future__ import annotations

from typing import Any

from .patching import Function, around
from .steps import Steps

_TEST_BATCHES = 16


def cut_keras_fit(keras: Any, steps: Steps) -> None:
    @around(keras.callbacks.CallbackList, "on_train_batch_end")
    def batch_end(original: Function, callbacks: Any, *args: Any, **kwargs: Any) -> None:
        original(callbacks, *args, **kwargs)
        model = getattr(callbacks, "model", None)
        if model is not None and steps.must_cut():
            model.stop_training = True


def cut_keras_evaluation(keras: Any) -> None:
    """Shorten `evaluate`. It is slow without graphs, and later batches get no shadows."""

    @around(keras.callbacks.CallbackList, "on_test_batch_end")
    def batch_end(original: Function, callbacks: Any, batch: int, *args: Any, **kw: Any) -> None:
        original(callbacks, batch, *args, **kw)
        if batch >= _TEST_BATCHES and hasattr(getattr(callbacks, "model", None), "stop_evaluating"):
            callbacks.model.stop_evaluating = True


def cut_lightning(calls: Any, steps: Steps) -> None:
    @around(calls, "_call_callback_hooks")
    def call_hooks(original: Function, trainer: Any, hook: str, *args: Any, **kwargs: Any) -> Any:
        if hook == "on_train_batch_end" and steps.must_cut():
            trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None
            trainer.should_stop = True
        return original(trainer, hook, *args, **kwargs)


def watch_accelerate(accelerate: Any, steps: Steps) -> None:
    @around(accelerate.Accelerator, "__init__")
    def construct(original: Function, accelerator: Any, *args: Any, **kwargs: Any) -> None:
        original(accelerator, *args, **kwargs)
        if accelerator.mixed_precision == "fp16" and accelerator.device.type == "cpu":
            reason = "Accelerate ignores fp16 on a CPU; run this on a GPU, or use bfloat16"
            steps.journal.once("ignored", reason=reason)


def cut_hugging_face(callbacks: Any, steps: Steps) -> None:
    @around(callbacks.CallbackHandler, "on_step_end")
    def step_end(original: Function, handler: Any, args: Any, *rest: Any, **kwargs: Any) -> Any:
        control = original(handler, args, *rest, **kwargs)
        if steps.must_cut():
            control.should_training_stop = True
            # Otherwise an evaluation or save that is due every N steps would never be reached.
            evaluation = getattr(args, "eval_strategy", None) or args.evaluation_strategy
            control.should_evaluate |= evaluation == "steps"
            control.should_save |= args.save_strategy == "steps"
        return control


HOOKS: dict[str, Function] = {
    "lightning.pytorch.trainer.call": cut_lightning,
    "pytorch_lightning.trainer.call": cut_lightning,
    "accelerate.accelerator": watch_accelerate,
    "transformers.trainer_callback": cut_hugging_face,
}
"""For each module of a trainer library, what to call once it has been imported."""
