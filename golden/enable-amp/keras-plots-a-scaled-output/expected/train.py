import keras
import matplotlib.pyplot as plt
import numpy as np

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

images = np.random.rand(4, 8, 8, 3)
inputs = keras.Input((8, 8, 3))
hidden = keras.layers.Conv2D(8, 1)(inputs)
model = keras.Model(inputs, keras.layers.Conv2D(3, 1, dtype="float32")(hidden))
model.compile("adam", "mse")
model.fit(images, images)
shown = model(images) * 0.5 + 0.5
plt.imshow(shown[0])
