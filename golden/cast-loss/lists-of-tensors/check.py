import tensorflow as tf

from pyramid import pyramid

scales = [tf.ones((1, 2)), tf.ones((1, 4))]
assert float(pyramid(scales, [tf.cast(scale, tf.float16) for scale in scales])) == 0.0
