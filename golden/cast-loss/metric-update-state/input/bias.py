import tensorflow as tf


class Bias(tf.keras.metrics.Metric):
    def __init__(self, name="bias"):
        super().__init__(name=name)
        self.total = self.add_weight(name="total", shape=(), initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.total.assign_add(tf.reduce_sum(y_pred - y_true))

    def result(self):
        return self.total
