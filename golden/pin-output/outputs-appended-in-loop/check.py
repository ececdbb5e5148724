import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import multitask

model = multitask.build(["clicks", "sales"])
outputs = tf.nest.flatten(model(tf.ones((2, 5))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.get_layer("trunk").compute_dtype == "float16"
