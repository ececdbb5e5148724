import tensorflow as tf

w = tf.Variable(tf.zeros([4, 1]))
optimizer = tf.keras.optimizers.SGD()
for x in tf.ones([3, 8, 4]):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.matmul(x, w) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, [w]), [w]))
