import pickle

import keras
import numpy as np
import contextlib

# Set this to False to compute in float32.
USE_AMP = True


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


def float32_arrays(value):
    """A hidden layer's results, for NumPy, which can neither save bfloat16 nor sum float16."""
    if isinstance(value, dict):
        return {key: float32_arrays(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [float32_arrays(item) for item in value]
    return value.astype("float32") if str(value.dtype).endswith("float16") else value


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

x = np.ones((4, 3))
inputs = keras.Input((3,))
code = keras.layers.Dense(2, name="code")(inputs)
model = keras.Model(inputs, keras.layers.Dense(3, dtype="float32")(code))
encoder = keras.Model(inputs, code)
model.compile("sgd", "mse", run_eagerly=True)
model.fit(x, x, verbose=0)

np.save("codes.npy", float32_arrays(encoder.predict(x, verbose=0)))
taps = [layer.output for layer in model.layers[1:]]
activations = float32_arrays(keras.Model(inputs, taps).predict_on_batch(x))
rebuilt = model.predict(x, verbose=0)
with as_float32(model):
    stored = pickle.dumps(model)
