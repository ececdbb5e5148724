import tensorflow as tf

tf.keras.backend.set_floatx("float16")


def mse(y_true, y_pred):
    return tf.reduce_mean(tf.square(y_true - y_pred))
