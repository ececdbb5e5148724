import keras
import matplotlib.pyplot as plt
import numpy as np

images = np.random.rand(4, 8, 8, 3)
inputs = keras.Input((8, 8, 3))
hidden = keras.layers.Conv2D(8, 1)(inputs)
model = keras.Model(inputs, keras.layers.Conv2D(3, 1)(hidden))
model.compile("adam", "mse")
model.fit(images, images)
shown = model(images) * 0.5 + 0.5
plt.imshow(shown[0])
