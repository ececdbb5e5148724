import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

net = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1, use_bias=False)])
sgd = tf.keras.mixed_precision.LossScaleOptimizer(tf.keras.optimizers.SGD(1e7))


@tf.function
def step(x):
    with tf.GradientTape() as tape:
        cost = tf.reduce_sum(tf.cast(net(x), tf.float32)) * 1e-8
        scaled_loss = sgd.scale_loss(cost)
        pairs = zip(tape.gradient(scaled_loss, net.trainable_weights), net.trainable_weights)
    sgd.apply_gradients((slope, weight) for slope, weight in pairs if slope is not None)
    return cost
