import matcher
import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
layer = matcher.Matcher()
layer(tf.fill((2, 2), 8.0))
assert abs(float(tf.cast(layer.losses[0], tf.float32)) - 8) < 0.01
