import os

import keras
import contextlib
from net import X, Y, build
from tensorflow.keras import mixed_precision

# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    mixed_precision.set_global_policy("mixed_float16")


@contextlib.contextmanager
def as_float32(model):
    """The model as it is without mixed precision, to write and read its files."""
    mixed = [layer for layer in model._flatten_layers() if "mixed" in layer.dtype_policy.name]
    policies = [layer.dtype_policy for layer in mixed]
    optimizer = getattr(model, "optimizer", None)
    is_wrapped = hasattr(optimizer, "inner_optimizer")
    try:
        for layer in mixed:
            layer.dtype_policy = "float32"
        if is_wrapped:
            model.optimizer = optimizer.inner_optimizer
        yield
    finally:
        for layer, policy in zip(mixed, policies):
            layer.dtype_policy = policy
        if is_wrapped:
            model.optimizer = optimizer


def take_policy(model, policy, is_backbone):
    """Preprocessing, custom layers and, but in a backbone, the last layers stay float32."""
    layers = model.layers
    weighted = [i for i, layer in enumerate(layers) if layer.weights] or [0]
    ids = [i for i, layer in enumerate(layers) if isinstance(layer, keras.layers.Embedding)]
    outputs = [] if is_backbone else getattr(model, "output_names", [])
    for part in layers[max(weighted[:1] + ids) : None if is_backbone else weighted[-1]]:
        home = type(part).__module__.split(".")
        is_plain = home[0] == "keras" and not {"preprocessing", "lambda_layer"} & set(home)
        if is_plain and isinstance(part, keras.Model):
            take_policy(part, policy, part.name not in outputs)
        elif is_plain and part.name not in outputs:
            for layer in part._flatten_layers():
                layer.dtype_policy = policy
    model.dtype_policy = policy


def with_policy(load, is_backbone=False):
    """Load a float32 model with its optimizer's state, and then give it the global policy."""
    policy = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy("float32")
    try:
        model = load()
    finally:
        keras.mixed_precision.set_global_policy(policy)
    if "mixed" in policy.name and type(model).__name__ in ("Functional", "Sequential"):
        take_policy(model, policy, is_backbone)
        optimizer = getattr(model, "optimizer", None)
        is_plain = optimizer is not None and not hasattr(optimizer, "inner_optimizer")
        if is_plain and policy.name == "mixed_float16":  # As `compile` would have done.
            model.optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)
    return model


if os.path.exists("run.keras"):
    model = with_policy(lambda: keras.models.load_model("run.keras"))
else:
    model = build()
    model.compile(keras.optimizers.Adam(1e-4), "mae", run_eagerly=True)
resumed = int(model.optimizer.iterations.numpy())
model.fit(X, Y, batch_size=4, verbose=0)
with as_float32(model):
    model.save("run.keras")
