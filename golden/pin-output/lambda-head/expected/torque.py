from tensorflow import keras
from tensorflow.keras import layers

LIMIT = 2.0

actor = keras.Sequential([
    layers.Dense(8, activation="relu"),
    layers.Dense(1, activation="tanh"),
    layers.Lambda(lambda action: action * LIMIT, dtype="float32"),
])
