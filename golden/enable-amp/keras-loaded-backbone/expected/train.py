import numpy as np
import tensorflow as tf
from tensorflow import keras

# Set this to False to compute in float32.
USE_AMP = True


def set_layer_policy(layer, policy):
    """Change the dtype policy of a layer that is built already."""
    if hasattr(layer, "_set_dtype_policy"):  # Keras 2
        layer._set_dtype_policy(policy)
    else:
        layer.dtype_policy = policy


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


def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


if USE_AMP and has_bfloat16():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")

ids = np.full((4, 2, 1), 257)
teacher = keras.models.load_model("base.keras")
base = with_policy(keras.models.load_model("base.keras"), is_backbone=True)
model = keras.Sequential([base, keras.layers.Dense(4, dtype="float32")])
model.compile("sgd", "mse", run_eagerly=True)
model.fit(ids, teacher(ids), verbose=0)
