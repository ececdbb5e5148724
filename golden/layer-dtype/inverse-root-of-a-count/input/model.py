import tensorflow as tf


class Scores(tf.keras.layers.Layer):
    def call(self, x):
        scale = tf.cast(tf.shape(x)[1] * tf.shape(x)[2], tf.float32) ** -0.5
        return tf.einsum("bik,bjk->bij", x, x) * scale
