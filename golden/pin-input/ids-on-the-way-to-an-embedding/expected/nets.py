from tensorflow import keras
from tensorflow.keras import layers


def sliced():
    pairs = keras.Input((2,))
    users = layers.Lambda(lambda t: t[:, 0], dtype="float32")(pairs)
    users = layers.Reshape((1,), dtype="float32")(users)
    return keras.Model(pairs, layers.Embedding(5000, 4)(users))


def stacked():
    model = keras.Sequential([keras.Input((2,)), layers.Flatten(dtype="float32")])
    model.add(layers.Embedding(5000, 4))
    return model


def whole():
    pairs = keras.Input((2,), dtype="int32")
    return keras.Model(pairs, layers.Embedding(5000, 4)(layers.Flatten()(pairs)))
