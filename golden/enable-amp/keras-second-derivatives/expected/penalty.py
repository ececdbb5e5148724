import tensorflow as tf

# Set this to False to compute in float32.
USE_AMP = True


def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


if USE_AMP and has_bfloat16():
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")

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
