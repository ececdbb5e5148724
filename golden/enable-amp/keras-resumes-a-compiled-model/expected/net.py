import numpy as np
from tensorflow import keras

X, Y = np.ones((8, 4), "float32"), np.ones((8, 1), "float32")


def build():
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(8), keras.layers.Dense(1, dtype="float32")])
