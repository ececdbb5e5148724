"""Fit the network."""

import numpy as np
from tensorflow.keras import mixed_precision

# Set this to False to compute in float32.
USE_AMP = True


def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


if USE_AMP and has_bfloat16():
    mixed_precision.set_global_policy("mixed_bfloat16")

from network import model

model.compile("sgd", "mse")
model.fit(np.ones((8, 4)), np.ones((8, 1)), verbose=0)
