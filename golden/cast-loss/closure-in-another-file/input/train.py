import tensorflow as tf

import losses

model = tf.keras.Sequential([tf.keras.layers.Dense(2, dtype="float32")])
model.compile(optimizer="adam", loss=losses.pinball(0.9))
