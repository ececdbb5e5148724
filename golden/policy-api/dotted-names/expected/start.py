import tensorflow as tf

half = tf.keras.mixed_precision.Policy('mixed_float16')
tf.keras.mixed_precision.set_global_policy(half)
wrapped = tf.keras.mixed_precision.LossScaleOptimizer(tf.keras.optimizers.SGD())
