from tensorflow import keras
from tensorflow.keras import layers


def build(tasks):
    row = keras.Input((5,))
    trunk = layers.Dense(8, activation="relu", name="trunk")(row)
    heads = []
    for task in tasks:
        tower = layers.Dense(4, activation="relu")(trunk)
        heads.append(layers.Dense(1, name=task)(tower))
    return keras.Model(row, heads)
