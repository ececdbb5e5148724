import os
import contextlib

from net import X, Y, build
from tensorflow import keras

# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    keras.mixed_precision.set_global_policy("mixed_float16")


def set_layer_policy(layer, policy):
    """Change the dtype policy of a layer that is built already."""
    if hasattr(layer, "_set_dtype_policy"):  # Keras 2
        layer._set_dtype_policy(policy)
    else:
        layer.dtype_policy = policy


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


def with_policy(model, is_backbone=False):
    """Give a loaded model the global policy, in place of the one that it was saved with.

    Its preprocessing, its custom layers and, but in a backbone, its last layers stay float32.
    """
    policy = keras.mixed_precision.global_policy()
    layers = model.layers
    weighted = [i for i, layer in enumerate(layers) if layer.weights]
    if "mixed" not in policy.name or not weighted:
        return model
    ids = [i for i in weighted if isinstance(layers[i], keras.layers.Embedding)]
    outputs = [] if is_backbone else getattr(model, "output_names", None) or []
    for part in layers[max(weighted[:1] + ids) : None if is_backbone else weighted[-1]]:
        home = type(part).__module__.split(".")
        is_plain = not {"preprocessing", "lambda_layer"}.intersection(home)
        if type(part).__name__ in ("Functional", "Sequential"):
            with_policy(part, part.name not in outputs)
        elif home[0] in ("keras", "tf_keras") and is_plain and part.name not in outputs:
            for layer in part._flatten_layers():
                set_layer_policy(layer, policy)
    set_layer_policy(model, policy)
    optimizer = getattr(model, "optimizer", None)
    is_plain = optimizer is not None and not hasattr(optimizer, "inner_optimizer")
    if is_plain and policy.name == "mixed_float16":  # As `compile` would have done.
        model.optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)
    return model


if os.path.exists("run.keras"):
    model = with_policy(keras.models.load_model("run.keras"))
else:
    model = build()
    model.compile(keras.optimizers.Adam(1e-4), "mae", run_eagerly=True)
resumed = int(model.optimizer.iterations.numpy())
model.fit(X, Y, batch_size=4, verbose=0)
with as_float32(model):
    model.save("run.keras")
