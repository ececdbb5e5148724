import keras
import tensorflow as tf

keras.mixed_precision.set_global_policy("mixed_float16")


def make_net():
    signal = keras.Input((4,))
    hidden = keras.layers.Dense(8, name="hidden")(signal)
    return keras.Model(signal, keras.layers.Dense(8, activation="tanh", dtype="float32")(hidden))


class Gap(keras.losses.Loss):
    def call(self, y_true, y_pred):
        y_true = tf.cast(y_true, tf.float32)
        y_pred = tf.cast(y_pred, tf.float32)
        return tf.square(y_true - y_pred)


class Retoucher(keras.Model):
    def __init__(self):
        super().__init__()
        self.net = make_net()
        self.criterion = Gap()

    def blend(self, signal, gains):
        coarse, fine = gains[:, :4], gains[:, 4:]
        mixed = tf.cast(signal, tf.float32) + coarse * tf.cast(signal, tf.float32)
        return mixed + fine * mixed

    def call(self, signal):
        return self.blend(signal, self.net(signal))

    def terms(self, signal, gains):
        gains = tf.cast(gains, tf.float32)
        return {"level": self.criterion(self.blend(signal, gains), signal)}

    def train_step(self, signal):
        with tf.GradientTape() as tape:
            terms = self.terms(signal, self.net(signal))
            scaled = self.optimizer.scale_loss(terms["level"])
        grads = tape.gradient(scaled, self.net.trainable_weights)
        self.optimizer.apply_gradients(zip(grads, self.net.trainable_weights))
        return {"level_loss": terms["level"]}
