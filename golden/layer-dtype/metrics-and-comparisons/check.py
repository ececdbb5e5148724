import scores
import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
half, classes = tf.ones((301, 1), tf.bfloat16), tf.zeros(301, tf.int64)
assert scores.overshoot(tf.zeros((301, 1)), half) == 1
assert scores.top_class(classes, half).numpy().all()
assert scores.among_best(classes, half).numpy().all()
assert scores.Mass()(classes, half) == scores.Hits()(classes, half) == 301
assert scores.OfKind()(tf.constant([256, 257, 257]), half) == 2
assert scores.Unpadded()(tf.constant([0.1, 0.2])).numpy().tolist() == [False, True]
