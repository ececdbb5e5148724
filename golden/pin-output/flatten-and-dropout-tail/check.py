import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

from critic import critic

assert critic(tf.ones((2, 4, 4, 1))).dtype == tf.float32
assert [layer.compute_dtype for layer in critic.layers] == ["float16"] + ["float32"] * 3
