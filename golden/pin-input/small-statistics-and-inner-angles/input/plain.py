import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers


class Turn(layers.Layer):
    def call(self, x):
        angles = tf.range(8, dtype=tf.float32) * 0.5
        return tf.sin(30.0 * x) * tf.cast(tf.cos(angles), x.dtype)


model = keras.Sequential([layers.Normalization(mean=[0.4, 0.5], variance=[0.2, 0.3]), Turn()])
