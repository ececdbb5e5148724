import tensorflow as tf


def speed_up():
    tf.keras.mixed_precision.set_global_policy("mixed_float16")


model = tf.keras.Sequential([tf.keras.layers.Dense(4), tf.keras.layers.Dense(1, dtype="float32")])
speed_up()
model.predict(tf.ones((1, 3)))
