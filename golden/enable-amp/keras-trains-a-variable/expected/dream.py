import keras
import tensorflow as tf


def with_loss_scaling(optimizer):
    """The optimizer, in a LossScaleOptimizer if it trains in float16."""
    if USE_AMP:
        return keras.mixed_precision.LossScaleOptimizer(optimizer)
    return optimizer


# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    keras.mixed_precision.set_global_policy("mixed_float16")

net = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")])
image, offset = tf.Variable(tf.ones((1, 2))), tf.Variable(1.0)
painter, shifter = with_loss_scaling(keras.optimizers.SGD()), keras.optimizers.SGD()


def score(picture):
    return tf.reduce_mean(net(picture))


with tf.GradientTape() as tape:
    loss = score(image)
    scaled_loss = painter.scale_loss(loss)
painter.apply_gradients([(tape.gradient(scaled_loss, image), image)])
with tf.GradientTape() as tape:
    error = offset**2
shifter.apply_gradients([(tape.gradient(error, offset), offset)])
