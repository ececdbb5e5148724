import matcher
import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
layer = matcher.Matcher()
layer(tf.fill((2, 2), 8.0))
assert [round(float(tf.cast(loss, tf.float32)), 1) for loss in layer.losses] == [8, 16]
gate = matcher.Gate()
gate(tf.fill((2, 2), 8.0))
assert round(float(tf.cast(gate.losses[0], tf.float32)), 1) == 8
