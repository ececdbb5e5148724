import tensorflow as tf

from prune import drop_two

assert drop_two(tf.constant([3.0, 1.0, 2.0])).numpy().tolist() == [0.0, 1.0, 0.0]
