import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import detector

model = detector.detector
outputs = tf.nest.flatten(model(tf.ones((2, 6))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.get_layer("hidden").compute_dtype == "float16"
