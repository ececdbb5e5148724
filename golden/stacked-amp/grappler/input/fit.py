import tensorflow as tf

tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})
tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
sgd = tf.compat.v1.mixed_precision.enable_mixed_precision_graph_rewrite(tf.keras.optimizers.SGD())
