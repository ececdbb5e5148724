import os
import sys

import tensorflow as tf

# Set this to False to compute in float32.
USE_AMP = True


def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


def main():
    os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[1]
    if USE_AMP and has_bfloat16():
        tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
    model.compile("sgd", "mse")
    model.fit(tf.ones((2, 2)), tf.ones((2, 1)))


if __name__ == "__main__":
    main()
