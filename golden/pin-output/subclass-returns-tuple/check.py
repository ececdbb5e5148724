import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import policy

model = policy.ActorCritic(2)
outputs = tf.nest.flatten(model(tf.ones((3, 4))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.common.compute_dtype == "float16"
