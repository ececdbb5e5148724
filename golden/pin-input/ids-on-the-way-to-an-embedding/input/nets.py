from tensorflow import keras
from tensorflow.keras import layers


def sliced():
    pairs = keras.Input((2,))
    users = layers.Lambda(lambda t: t[:, 0])(pairs)
    users = layers.Reshape((1,))(users)
    return keras.Model(pairs, layers.Embedding(5000, 4)(users))


def stacked():
    model = keras.Sequential([keras.Input((2,)), layers.Flatten()])
    model.add(layers.Embedding(5000, 4))
    return model


def whole():
    pairs = keras.Input((2,), dtype="int32")
    return keras.Model(pairs, layers.Embedding(5000, 4)(layers.Flatten()(pairs)))
