import tensorflow as tf


class Penalised(tf.keras.layers.Layer):
    def call(self, x):
        wide = tf.cast(x, tf.float32)
        self.add_loss(tf.reduce_mean(tf.square(wide)))
        return x
