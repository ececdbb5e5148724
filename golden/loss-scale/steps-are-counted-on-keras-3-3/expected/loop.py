import keras
import tensorflow as tf
import functools


@functools.lru_cache(maxsize=None)
def loss_scaler(optimizer):
    """What takes an optimizer's steps in float16. Its state and settings stay its own."""
    return keras.mixed_precision.LossScaleOptimizer(optimizer)


keras.config.set_dtype_policy("mixed_float16")
model, optimizer = keras.layers.Dense(1), keras.optimizers.SGD()
while optimizer.iterations < 10:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(tf.ones((2, 2))))
        scaled_loss = loss_scaler(optimizer).scale_loss(keras.ops.cast(loss, "float32"))
    loss_scaler(optimizer).apply(tape.gradient(scaled_loss, model.trainable_weights), model.trainable_weights)
