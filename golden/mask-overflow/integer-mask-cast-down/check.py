import tensorflow as tf

from banned import Ban

layer = Ban(dtype="mixed_float16")
assert layer(tf.zeros((1, 2)), tf.constant([[True, True]])).numpy().tolist() == [[0.5, 0.5]]
