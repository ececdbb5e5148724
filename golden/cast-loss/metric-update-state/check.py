import tensorflow as tf

from bias import Bias

metric = Bias()
metric.update_state(tf.constant([1.0]), tf.constant([3.0], tf.float16))
assert float(metric.result()) == 2.0
