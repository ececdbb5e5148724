import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")
weights = tf.Variable(tf.ones((3, 1)))
with tf.GradientTape() as tape:
    loss = tf.reduce_sum(tf.ones((2, 3)) @ weights)
print(tape.gradient(loss, weights))
