import tensorflow as tf


def gap(a, b):
    return tf.reduce_mean(tf.abs(a - b))


def objective(wanted, got):
    return gap(wanted, got) + tf.reduce_mean(tf.square(got))


def step(model, x, y):
    with tf.GradientTape() as tape:
        loss = objective(y, model(x))
    return tape.gradient(loss, model.trainable_weights)
