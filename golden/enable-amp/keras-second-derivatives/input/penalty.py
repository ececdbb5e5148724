import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Dense(8, "tanh"), tf.keras.layers.Dense(1)])
optimizer = tf.keras.optimizers.Adam()
for x in tf.random.uniform((3, 8, 2)):
    weights = model.trainable_variables
    with tf.GradientTape() as outer:
        with tf.GradientTape() as tape:
            tape.watch(x)
            score = model(x)
        loss = tf.reduce_mean((tf.norm(tape.gradient(score, x), axis=1) - 1) ** 2)
    optimizer.apply_gradients(zip(outer.gradient(loss, weights), weights))
