import tensorflow as tf

from smoothing import smoothed

assert smoothed(tf.constant([0, 2]), tf.ones((2, 3), tf.float16)).dtype == tf.float32
