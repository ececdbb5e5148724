import keras
import tensorflow as tf

extractor = keras.applications.VGG19(weights=None, include_top=False)


def style_loss(style, combination):
    style = tf.cast(style, tf.float32)
    combination = tf.cast(combination, tf.float32)
    return tf.reduce_sum(tf.square(style - combination))


def content_loss(base, combination):
    base = tf.cast(base, tf.float32)
    combination = tf.cast(combination, tf.float32)
    return tf.reduce_sum(tf.square(combination - base))


def compute_loss(images):
    features = extractor(images)
    loss = content_loss(features[0], features[2])
    style = style_loss(features[1], features[2])
    loss += 0.5 * style
    return loss


def step(images):
    with tf.GradientTape() as tape:
        loss = compute_loss(images)
    return tape.gradient(loss, images)
