import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

import resnet

model = resnet.Net()
outputs = tf.nest.flatten(model(tf.ones((2, 4))))
assert {output.dtype for output in outputs} == {tf.float32}
assert model.stages[-1].second.compute_dtype == "float16"
