from tensorflow import keras
from tensorflow.keras import layers


def stack(widths):
    model = keras.Sequential()
    for width in widths:
        model.add(layers.Dense(width, activation="tanh"))
    return model


stack([64, 64, 1]).compile("adam", "mse")
