import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import tracker

model = tracker.tracker
outputs = tf.nest.flatten(model(tf.ones((2, 2, 3))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.layers[0].compute_dtype == "float16"
