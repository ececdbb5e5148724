import keras
import tensorflow as tf

keras.mixed_precision.set_global_policy("mixed_float16")

net = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
sgd = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1))


@tf.function
def step(x):
    with tf.GradientTape() as tape:
        cost = tf.reduce_sum(tf.cast(net(x), tf.float32)) * 1e-8
        large = sgd.scale_loss(cost)
    slopes, _ = tf.clip_by_global_norm(tape.gradient(large, net.trainable_weights), 1.0)
    sgd.apply(slopes, net.trainable_weights)
    return cost
