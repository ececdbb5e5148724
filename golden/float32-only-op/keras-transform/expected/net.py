import tensorflow as tf


class Spectrum(tf.keras.layers.Layer):
    def call(self, x):
        wide = tf.signal.rfft(tf.cast(x, tf.float32))
        return tf.abs(wide), tf.abs(tf.signal.rfft(tf.cast(x, tf.float32)))
