import tensorflow as tf
import contextlib
from net import X, Y, build

# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    tf.keras.mixed_precision.set_global_policy("mixed_float16")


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


model = build()
model.compile(tf.keras.optimizers.Adam(1e-4), "mae", run_eagerly=True)
model.optimizer.build(model.trainable_variables)
checkpoint = tf.train.Checkpoint(net=model, optimizer=getattr(model.optimizer, "inner_optimizer", model.optimizer))
manager = tf.train.CheckpointManager(checkpoint, "run", max_to_keep=1)
with as_float32(model):
    manager.restore_or_initialize()
resumed = int(model.optimizer.iterations.numpy())
model.fit(X, Y, batch_size=4, verbose=0)
with as_float32(model):
    manager.save()
