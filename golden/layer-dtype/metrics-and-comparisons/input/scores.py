import tensorflow as tf


def overshoot(y_true, y_pred):
    return tf.reduce_mean(tf.cast(y_pred > y_true, tf.float32))


def top_class(y_true, y_pred):
    return tf.equal(tf.argmax(y_pred, -1), y_true)


def among_best(y_true, y_pred):
    return tf.math.in_top_k(y_true, y_pred, 1)


class Counter(tf.keras.metrics.Metric):
    def __init__(self):
        super().__init__()
        self.count = self.add_weight(name="count", initializer="zeros")

    def result(self):
        return self.count


class Mass(Counter):
    def update_state(self, y_true, y_pred, sample_weight=None):
        self.count.assign_add(tf.reduce_sum(y_pred))


class Hits(Counter):
    def update_state(self, y_true, y_pred, sample_weight=None):
        hits = tf.cast(tf.argmax(y_pred, -1) == y_true, y_pred.dtype)
        self.count.assign_add(tf.reduce_sum(hits))


class OfKind(Counter):
    def update_state(self, y_true, y_pred, sample_weight=None):
        kind = tf.constant(257, dtype=self.compute_dtype)
        found = tf.cast(y_true, tf.float32) == kind
        self.count.assign_add(tf.reduce_sum(tf.cast(found, tf.float32)))


class Unpadded(tf.keras.layers.Layer):
    def call(self, x):
        return x != tf.constant(0.1)
