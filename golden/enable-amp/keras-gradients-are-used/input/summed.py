import tensorflow as tf

model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(8), tf.keras.layers.Dense(1)])
optimizer = tf.keras.optimizers.SGD(1e6, momentum=0.5)
checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
totals = [tf.Variable(tf.zeros(v.shape), trainable=False) for v in model.trainable_variables]


@tf.function
def accumulate(x):
    with tf.GradientTape() as tape:
        loss = 1e-8 * tf.reduce_mean(tf.square(model(x) - 1))
    for total, gradient in zip(totals, tape.gradient(loss, model.trainable_variables)):
        total.assign_add(gradient)


def update():
    size = tf.linalg.global_norm(totals)
    optimizer.apply_gradients(zip([total / 2 for total in totals], model.trainable_variables))
    for total in totals:
        total.assign(tf.zeros_like(total))
    return float(size)


for _ in range(2):
    accumulate(tf.ones((2, 2)))
    accumulate(tf.zeros((2, 2)))
    norm = update()
