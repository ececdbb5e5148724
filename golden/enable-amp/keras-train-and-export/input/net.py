import keras


def build():
    return keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Dense(2)])
