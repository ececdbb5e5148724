import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

from gan import Gan

model = Gan().stacked
outputs = tf.nest.flatten(model(tf.ones((2, 4))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.layers[1].layers[-1].compute_dtype == "float16"
