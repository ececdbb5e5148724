import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Dense(8, "tanh"), tf.keras.layers.Dense(1)])
optimizer = tf.keras.optimizers.Adam()


def residual(x):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        u = model(x)
        du = tape.gradient(u, x)
        u_x, u_t = du[:, :1], du[:, 1:]
    return u_t - tape.gradient(2 * u_x, x)[:, :1]


for x in tf.random.uniform((3, 8, 2)):
    with tf.GradientTape() as outer:
        loss = tf.reduce_mean(residual(x) ** 2)
    optimizer.apply_gradients(zip(outer.gradient(loss, model.weights), model.weights))
