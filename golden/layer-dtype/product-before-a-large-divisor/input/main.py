import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
class G(layers.Layer):
    def call(self, x):
        u = tf.random.uniform(tf.shape(x))
        return tf.nn.softmax(x - tf.math.log(-tf.math.log(u + 1e-20) + 1e-20))
class Gram(layers.Layer):
    def call(self, x):
        n = tf.cast(tf.shape(x)[1] * tf.shape(x)[2], tf.float32)
        return tf.einsum("bijc,bijd->bcd", x, x) / n
