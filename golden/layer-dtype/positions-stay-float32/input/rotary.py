import tensorflow as tf


class Phase(tf.keras.layers.Layer):
    def build(self, shape):
        self.speed = self.add_weight(name="speed", shape=(shape[-1],), initializer="ones")

    def call(self, x):
        steps = tf.cast(tf.range(tf.shape(x)[1]), tf.float32)[:, None]
        return x * tf.cos(steps * self.speed)
