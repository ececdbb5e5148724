import tensorflow as tf

model = tf.keras.Sequential()
tf.keras.mixed_precision.set_global_policy("mixed_float16")
model.add(tf.keras.layers.Dense(8))
model.add(tf.keras.layers.Dense(1))
model.compile("sgd", "mse")
