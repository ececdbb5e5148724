import tensorflow as tf


class Sparsity(tf.keras.layers.Layer):
    def call(self, activations):
        self.add_loss(0.01 * tf.reduce_sum(tf.square(tf.cast(activations, tf.float32))))
        return activations
