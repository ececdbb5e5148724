import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Dense(2, dtype="float32")])
model.compile("sgd", loss=lambda t, p: tf.reduce_mean(tf.abs(tf.cast(t, tf.float32) - tf.cast(p, tf.float32))))
