import keras
import numpy as np
from matplotlib import figure

from net import build

# Set this to False to compute in float32.
USE_AMP = True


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

images = np.random.rand(4, 4, 4, 3).astype("float32")
flipped = keras.layers.RandomFlip()(images)
picture = figure.Figure().subplots().imshow(keras.ops.cast(flipped[0], "float32").numpy())
model = build()
model.compile("sgd", "mse", run_eagerly=True)
model.fit(images, images[..., :2], verbose=0)
