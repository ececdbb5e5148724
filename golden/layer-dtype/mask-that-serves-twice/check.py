import pooling
import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")
result = pooling.MaskedMean()(tf.ones((1, 4, 1)), tf.constant([2]))
assert result.dtype == tf.float16
assert (result[0, :, 0] > 0).numpy().tolist() == [True, True, False, False]
