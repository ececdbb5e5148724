import tensorflow as tf

from backbone import features

image = tf.keras.Input((32, 32, 3))
age = tf.keras.layers.Dense(1)(features()(image))
tf.keras.Model(image, age).compile(optimizer="adam", loss="mae")
