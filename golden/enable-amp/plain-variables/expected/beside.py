import tensorflow as tf
import zoo

# Set this to False to compute in float32.
USE_AMP = True


def has_bfloat16():
    """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)


if USE_AMP and has_bfloat16():
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")

model = zoo.create("small")
step = tf.Variable(0, trainable=False)
optimizer = tf.keras.optimizers.SGD()
for x in tf.ones([3, 8, 4]):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    step.assign_add(1)
