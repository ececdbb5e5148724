import tensorflow as tf


def distance(estimate, truth):
    estimate = tf.cast(estimate, tf.float32)
    truth = tf.cast(truth, tf.float32)
    return tf.reduce_mean(tf.abs(estimate - truth))


def step(model, optimizer, x, y):
    with tf.GradientTape() as tape:
        total = distance(model(x), y) + sum(model.losses)
    optimizer.apply_gradients(zip(tape.gradient(total, model.trainable_weights), model.trainable_weights))
    return total
