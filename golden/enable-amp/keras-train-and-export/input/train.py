import keras
import numpy as np
from matplotlib import figure

from net import build

images = np.random.rand(4, 4, 4, 3).astype("float32")
flipped = keras.layers.RandomFlip()(images)
picture = figure.Figure().subplots().imshow(flipped[0].numpy())
model = build()
model.compile("sgd", "mse", run_eagerly=True)
model.fit(images, images[..., :2], verbose=0)
