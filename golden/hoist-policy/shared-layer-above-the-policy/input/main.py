import keras

ACTIVATION = keras.layers.ReLU()


class Block(keras.layers.Layer):
    def call(self, x):
        return ACTIVATION(x)


keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential([keras.layers.Dense(4), Block()])
