import keras
import tensorflow as tf

keras.mixed_precision.set_global_policy("mixed_float16")

net = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
sgd = keras.optimizers.SGD(0.1)
print(sgd.momentum)


@tf.function
def step(x):
    with tf.GradientTape() as tape:
        cost = tf.reduce_sum(tf.cast(net(x), tf.float32)) * 1e-8
    slopes = tape.gradient(cost, net.trainable_weights)
    sgd.apply_gradients(zip(slopes, net.trainable_weights))
    return cost
