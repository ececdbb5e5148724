# Set this to False to compute in float32.
USE_AMP = True

def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    import keras

    if keras.backend.backend() != "tensorflow":
        return True
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


try:
    import keras
except ImportError:
    keras = None


def fit():
    if USE_AMP and has_bfloat16():
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
    model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
    model.compile("sgd", "mse")
    model.fit([[1.0]], [[1.0]])


if __name__ == "__main__" and keras:
    fit()
