import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Lambda(lambda x: tf.cast(x * 2, tf.float16))])
model.compile("sgd", "mse")
