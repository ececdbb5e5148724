import tensorflow as tf


class Temperature(tf.keras.layers.Layer):
    def __init__(self, degrees, **kwargs):
        super().__init__(**kwargs)
        self.degrees = degrees

    def call(self, logits):
        return tf.nn.softmax(logits / self.degrees)


model = tf.keras.Sequential([tf.keras.layers.Dense(3), Temperature(1.5)])
