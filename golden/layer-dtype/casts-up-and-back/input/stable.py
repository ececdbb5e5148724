import tensorflow as tf


class NoisySoftmax(tf.keras.layers.Layer):
    def call(self, x):
        wide = tf.cast(x, tf.float32) + 0.01 * tf.random.normal(tf.shape(x))
        return x * tf.cast(tf.nn.softmax(wide), x.dtype)
