import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import encoder

model = encoder.model
outputs = tf.nest.flatten(model(tf.ones((2, 4))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.layers[0].ffn.layers[-1].compute_dtype == "float16"
