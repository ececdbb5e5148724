from tensorflow.keras import layers

ACTIVATIONS = {"relu": layers.Activation("relu")}


def block(x):
    return ACTIVATIONS["relu"](layers.Dense(4)(x))
