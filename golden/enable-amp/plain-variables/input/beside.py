import tensorflow as tf
import zoo

model = zoo.create("small")
step = tf.Variable(0, trainable=False)
optimizer = tf.keras.optimizers.SGD()
for x in tf.ones([3, 8, 4]):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    step.assign_add(1)
