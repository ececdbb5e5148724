import tensorflow as tf
import tf_keras

tf_keras.mixed_precision.set_global_policy("mixed_float16")

net = tf_keras.Sequential([tf_keras.Input((1,)), tf_keras.layers.Dense(1, use_bias=False)])
sgd = tf_keras.mixed_precision.LossScaleOptimizer(tf_keras.optimizers.SGD(1e7))


@tf.function
def step(x):
    with tf.GradientTape() as tape:
        cost = tf.reduce_sum(tf.cast(net(x), tf.float32)) * 1e-8
        scaled_loss = sgd.get_scaled_loss(cost)
    slopes = sgd.get_unscaled_gradients(tape.gradient(scaled_loss, net.trainable_weights))
    sgd.apply_gradients(zip(slopes, net.trainable_weights))
    return cost
