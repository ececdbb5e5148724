import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")
model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
for epoch in range(3):
    print(epoch, tf.keras.mixed_precision.global_policy().name)
