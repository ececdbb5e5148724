import tensorflow as tf

from clip import halve_large

assert halve_large(tf.constant([1.0, 20.0])).numpy().tolist() == [1.0, 10.0]
assert halve_large(tf.constant([30.0, 1.0, 20.0])).numpy().tolist() == [15.0, 1.0, 10.0]
