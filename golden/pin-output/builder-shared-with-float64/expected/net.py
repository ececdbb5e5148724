from tensorflow import keras


def build():
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(4), keras.layers.Dense(1, dtype=keras.backend.floatx())])
