import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import digits

model = digits.model
outputs = tf.nest.flatten(model(tf.ones((2, 16))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.get_layer("logits").compute_dtype == "float16"
