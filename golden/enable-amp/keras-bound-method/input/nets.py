from types import MethodType

import keras


def teach(model, x, y):
    model.compile("adam", "mse")
    model.fit(x, y)


def build():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.teach = MethodType(teach, model)
    return model
