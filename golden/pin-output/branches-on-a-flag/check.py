import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

from mlp import mlp

for classes in (0, 2, 5):
    net = mlp(classes)
    assert net(tf.ones((2, 3))).dtype == tf.float32
    assert net.layers[0].compute_dtype == "float16"
