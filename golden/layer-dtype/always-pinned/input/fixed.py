import tensorflow as tf


class Own(tf.keras.layers.Layer):
    def __init__(self):
        super().__init__(dtype="float32")
        self.bias = self.add_weight(name="bias", shape=(2,))

    def call(self, x):
        return x + self.bias * tf.ones((2,))


class Told(tf.keras.layers.Layer):
    def call(self, x):
        return x * tf.ones((2,))


def run(x):
    return Told(dtype="float32")(Own()(x))
