import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")


class Gain(tf.keras.layers.Wrapper):
    def __init__(self, layer, **kwargs):
        super().__init__(layer, **kwargs)

    def build(self, shape):
        self.layer.build(shape)
        self.raw = self.layer.kernel
        self.gain = self.add_weight(name="gain", shape=(), initializer="ones")

    def call(self, x):
        self.layer.kernel = self.raw * self.gain
        return self.layer(x)


net = tf.keras.Sequential([
    tf.keras.layers.Dense(4, kernel_initializer="ones"),
    Gain(tf.keras.layers.Dense(2, kernel_initializer="ones", dtype="float32"), dtype="float32"),
])
