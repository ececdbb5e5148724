import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")


class Bounded(tf.keras.layers.Layer):
    def __init__(self, low, high, **kwargs):
        super().__init__(**kwargs)
        self.low, self.high = low, high

    def call(self, x):
        return self.low + (self.high - self.low) * tf.sigmoid(x)


model = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(1), Bounded(1.0, 5.0, dtype="float32")])
model.compile("adam", "mse")
