from tensorflow import keras
from tensorflow.keras import layers


def conv(x, filters, activation="relu"):
    return layers.Conv2D(filters, 3, padding="same", activation=activation)(x)


image = keras.Input((32, 32, 3))
model = keras.Model(image, conv(conv(conv(image, 16), 32), 5, activation=None))
