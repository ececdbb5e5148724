import tensorflow as tf


class Runner:
    def __init__(self):
        self.model = tf.keras.Sequential([tf.keras.layers.Dense(4)])

    def run(self, batches):
        for batch in batches:
            tf.keras.mixed_precision.set_global_policy("mixed_float16")
            self.model.predict(batch)


Runner().run([tf.ones((1, 3))])
