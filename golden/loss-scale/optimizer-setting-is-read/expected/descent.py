import keras
import tensorflow as tf
import functools


@functools.lru_cache(maxsize=None)
def loss_scaler(optimizer):
    """What takes an optimizer's steps in float16. Its state and settings stay its own."""
    return keras.mixed_precision.LossScaleOptimizer(optimizer)


keras.mixed_precision.set_global_policy("mixed_float16")

net = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
sgd = keras.optimizers.SGD(0.1)
print(sgd.momentum)


@tf.function
def step(x):
    with tf.GradientTape() as tape:
        cost = tf.reduce_sum(tf.cast(net(x), tf.float32)) * 1e-8
        scaled_loss = loss_scaler(sgd).scale_loss(cost)
    slopes = tape.gradient(scaled_loss, net.trainable_weights)
    loss_scaler(sgd).apply_gradients(zip(slopes, net.trainable_weights))
    return cost
