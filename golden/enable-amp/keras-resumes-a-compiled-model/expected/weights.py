import os
import contextlib

from net import X, Y, build
import tensorflow as tf
from tensorflow import keras

# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    keras.mixed_precision.set_global_policy("mixed_float16")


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


model = build()
model.compile(keras.optimizers.Adam(1e-4), "mae", run_eagerly=True)
model.optimizer.build(model.trainable_variables)
if os.path.exists("run.weights.h5"):
    with as_float32(model):
        model.load_weights("run.weights.h5")
resumed = int(model.optimizer.iterations.numpy())
saver = saving_float32(keras.callbacks.ModelCheckpoint("run.weights.h5", save_weights_only=True))
model.fit(X, Y, batch_size=4, callbacks=[saver], verbose=0)
