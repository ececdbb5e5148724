import keras
import numpy as np

# Set this to False to compute in float32.
USE_AMP = True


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


def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    if keras.backend.backend() != "tensorflow":
        return True
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


if USE_AMP and has_bfloat16():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")

model = with_policy(lambda: keras.models.load_model("base.keras"))
model.add(keras.layers.Dense(3, name="neck"))
model.add(keras.layers.Dense(1, name="head", dtype="float32"))
model.compile("sgd", "mse", run_eagerly=True)
model.fit(np.ones((4, 2, 1)), np.ones(4), verbose=0)
