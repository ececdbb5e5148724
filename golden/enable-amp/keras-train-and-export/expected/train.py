import keras
import numpy as np
from matplotlib import figure

from net import build

keras.mixed_precision.set_global_policy("mixed_bfloat16")

images = np.random.rand(4, 4, 4, 3).astype("float32")
flipped = keras.layers.RandomFlip()(images)
picture = figure.Figure().subplots().imshow(keras.ops.cast(flipped[0], "float32").numpy())
model = build()
model.compile("sgd", "mse", run_eagerly=True)
model.fit(images, images[..., :2], verbose=0)
