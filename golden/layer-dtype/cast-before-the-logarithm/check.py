import step
import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
result = step.Matcher().test_step((tf.ones((2, 8)), tf.ones((2, 1))))
assert abs(result["loss"] - 8) < 0.01
