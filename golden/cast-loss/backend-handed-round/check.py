import tensorflow as tf
import train

tf.keras.mixed_precision.set_global_policy("mixed_float16")
model = train.compiled()
assert model.output.dtype == tf.float32
large = tf.ones((1, 300, 300, 1))
assert abs(model.loss(large, tf.cast(large, tf.float16))) < 1e-3
