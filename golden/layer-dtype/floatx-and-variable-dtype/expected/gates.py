import tensorflow as tf
from tensorflow.keras import backend as K


class Gate(tf.keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.gain = tf.Variable(2.0)

    def call(self, x):
        keep = K.cast(x > 0.5, x.dtype)
        padding = tf.zeros((tf.shape(x)[0], 1), dtype=x.dtype)
        return tf.concat([x * keep, padding], axis=1) * tf.cast(self.gain, x.dtype)
