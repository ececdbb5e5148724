import settings
import tensorflow as tf


def overlap(gt, pr):
    gt = tf.cast(gt, tf.float32)
    pr = tf.cast(pr, tf.float32)
    return settings.backend.sum(gt * pr)
