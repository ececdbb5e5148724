import keras

keras.mixed_precision.set_global_policy("mixed_float16")
ACTIVATION = keras.layers.ReLU()


class Block(keras.layers.Layer):
    def call(self, x):
        return ACTIVATION(x)


model = keras.Sequential([keras.layers.Dense(4), Block()])
