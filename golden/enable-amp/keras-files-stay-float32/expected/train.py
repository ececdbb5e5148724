from pathlib import Path

import numpy as np
import tensorflow as tf
import contextlib
from tensorflow import keras

# Set this to False to compute in float32.
USE_AMP = True


def set_layer_policy(layer, policy):
    """Change the dtype policy of a layer that is built already."""
    if not hasattr(layer, "_set_dtype_policy"):
        layer.dtype_policy = policy
        return

    def widen(spec):  # Keras 2 would export the half inputs that it has seen.
        is_half = getattr(spec, "dtype", None) in (tf.float16, tf.bfloat16)
        return tf.TensorSpec(spec.shape, tf.float32, spec.name) if is_half else spec

    layer._set_dtype_policy(policy)
    for name in ("_saved_model_inputs_spec", "_saved_model_arg_spec"):
        vars(layer)[name] = tf.nest.map_structure(widen, getattr(layer, name, None))


@contextlib.contextmanager
def as_float32(model):
    """The model as it is without mixed precision, to write and read its files."""
    mixed = [layer for layer in model._flatten_layers() if "mixed" in layer.dtype_policy.name]
    policies = [layer.dtype_policy for layer in mixed]
    optimizer = getattr(model, "optimizer", None)
    is_wrapped = hasattr(optimizer, "inner_optimizer")
    try:
        for layer in mixed:
            set_layer_policy(layer, "float32")
        if is_wrapped:
            model.optimizer = optimizer.inner_optimizer
        yield
    finally:
        for layer, policy in zip(mixed, policies):
            set_layer_policy(layer, policy)
        if is_wrapped:
            model.optimizer = optimizer


def saving_float32(callback):
    """Have a checkpoint callback write and read its model's files in float32."""

    def in_float32(method):
        def run(*args, **kwargs):
            with as_float32(callback.model):
                return method(*args, **kwargs)

        return run

    for name in ("on_train_begin", "_save_model"):
        if hasattr(callback, name):
            setattr(callback, name, in_float32(getattr(callback, name)))
    return callback


def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


if USE_AMP and has_bfloat16():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")


class Snapshot(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        with as_float32(self.model):
            self.model.save("epoch.keras")


inputs = keras.Input((4,))
hidden = keras.layers.Dense(8, activation="relu")(inputs)
model = keras.Model(inputs, keras.layers.Dense(1, dtype="float32")(hidden))
model.compile("adam", "mse", run_eagerly=True)
callbacks = [saving_float32(keras.callbacks.ModelCheckpoint("best.keras")), Snapshot()]
model.fit(np.ones((8, 4)), np.ones((8, 1)), callbacks=callbacks, verbose=0)
with as_float32(model):
    keras.models.save_model(model, "last.keras")
converter = tf.lite.TFLiteConverter.from_keras_model(model)
with as_float32(model):
    Path("net.tflite").write_bytes(converter.convert())
