from tensorflow import keras

model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1)])


def activation(as_layer=False):
    return keras.layers.ReLU() if as_layer else keras.activations.relu


def build(last=activation(), spec=keras.layers.InputSpec(ndim=2)):
    return keras.Sequential([keras.layers.Dense(spec.ndim, activation=last)])
