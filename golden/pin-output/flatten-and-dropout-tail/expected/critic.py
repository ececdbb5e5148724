from tensorflow import keras
from tensorflow.keras import layers

critic = keras.Sequential([
    layers.Conv2D(4, 3, activation="relu"),
    layers.Conv2D(1, 2, dtype="float32"),
    layers.Dropout(0.1, dtype="float32"),
    layers.Flatten(dtype="float32"),
])
