import keras


def regressor():
    return keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")])
