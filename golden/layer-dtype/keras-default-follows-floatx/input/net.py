import keras
import tensorflow as tf


class Shift(keras.layers.Layer):
    def call(self, x):
        return tf.sin(x + keras.ops.ones((1, 4)) * 300)
