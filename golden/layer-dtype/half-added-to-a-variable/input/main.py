import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
class C(layers.Layer):
    def build(self, s):
        self.tot = tf.Variable(0.)
    def call(self, x):
        self.tot.assign_add(tf.reduce_sum(x))
        return x
