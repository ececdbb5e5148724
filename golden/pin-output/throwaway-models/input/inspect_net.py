from tensorflow import keras
from tensorflow.keras import layers

image = keras.Input((16, 16, 1))
features = layers.Conv2D(4, 3, activation="relu")(image)
_, height, width, _ = keras.Model(image, features).output_shape
scores = layers.Dense(10, dtype="float32")(layers.Reshape((height * width * 4,))(features))
model = keras.Model(image, scores)
model.compile("adam", "mse")
