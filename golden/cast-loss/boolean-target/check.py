import tensorflow as tf

from presence import presence

assert tf.math.is_finite(presence(tf.constant(False), tf.constant(1.0, tf.float16)))
