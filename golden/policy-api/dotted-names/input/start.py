import tensorflow as tf

half = tf.keras.mixed_precision.experimental.Policy('mixed_float16')
tf.keras.mixed_precision.experimental.set_policy(half)
wrapped = tf.keras.mixed_precision.experimental.LossScaleOptimizer(tf.keras.optimizers.SGD())
