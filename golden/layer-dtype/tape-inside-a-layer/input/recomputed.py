import tensorflow as tf


class Recomputed(tf.keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.branch = tf.keras.layers.Dense(4)

    def call(self, inputs):
        @tf.custom_gradient
        def residual(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = self.branch(x) + x
            return y, lambda dy, variables: tape.gradient(y, [x, variables], dy)

        return residual(inputs)
