import tensorflow as tf


class Pick(tf.keras.layers.Layer):
    def call(self, logits):
        draw = tf.random.stateless_uniform(tf.shape(logits), [1, 2])
        gumbel = -tf.math.log(-tf.math.log(draw + 1e-20))
        order = tf.cast(tf.range(3), tf.float32)
        return order + tf.cast(logits * tf.cast(gumbel, logits.dtype), tf.float32)
