import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import train

model = train.net
outputs = tf.nest.flatten(model(tf.ones((2, 8, 8, 1))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.layers[-2].compute_dtype == "float16"
