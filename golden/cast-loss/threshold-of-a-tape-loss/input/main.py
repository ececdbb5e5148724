import tensorflow as tf
from settings import cfg


def box_loss(overlap, label, threshold):
    background = tf.cast(overlap < threshold, tf.float32)
    return tf.reduce_sum(background * tf.square(overlap - label))


def step(model, images, label):
    with tf.GradientTape() as tape:
        loss = box_loss(model(images), label, cfg.THRESHOLD)
    return tape.gradient(loss, model.trainable_variables)
