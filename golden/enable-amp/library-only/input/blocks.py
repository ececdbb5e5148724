import keras


def build():
    return keras.Sequential([keras.layers.Dense(2)])
