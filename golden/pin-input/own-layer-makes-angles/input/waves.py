import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers


class Waves(layers.Layer):
    def __init__(self, count):
        super().__init__()
        self.rates = 2.0 ** tf.range(count, dtype=tf.float32)

    def call(self, t):
        angles = t * self.rates[None, :]
        return tf.sin(angles)


def build():
    return keras.Sequential([keras.Input((1,)), Waves(13)])
