from tensorflow import keras
from tensorflow.keras import layers


def build():
    return keras.Sequential([layers.Dense(32, activation="relu"), layers.Dense(10, dtype="float32")])
