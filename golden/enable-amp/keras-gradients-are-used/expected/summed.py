import tensorflow as tf
import functools


def scaled_gradient(optimizer, tape, target, sources, **options):
    """`tape.gradient`, taken at the optimizer's loss scale and then divided by it."""
    if not isinstance(optimizer, tf.keras.mixed_precision.LossScaleOptimizer):
        return tape.gradient(target, sources, **options)
    if hasattr(optimizer, "loss_scale"):  # Keras 2
        scale = optimizer.loss_scale
    else:
        if not optimizer.built:
            optimizer.build(tf.nest.flatten(sources))
        scale = optimizer.scale_loss(1.0)
    seed = tf.cast(scale, target.dtype) * tf.ones_like(target)
    gradients = tape.gradient(target, sources, output_gradients=seed, **options)
    return tf.nest.map_structure(
        lambda g: g if g is None else tf.math.scalar_mul(1 / scale, g), gradients
    )


def apply_unscaled(optimizer, pairs):
    """Apply gradients of their true size, which Keras 3's LossScaleOptimizer expects scaled."""
    if hasattr(optimizer, "dynamic_scale"):
        scale = optimizer.scale_loss(1.0)
        pairs = [(g if g is None else tf.math.scalar_mul(scale, g), v) for g, v in pairs]
    return optimizer.apply_gradients(pairs)


@functools.lru_cache(maxsize=None)
def loss_scaler(optimizer):
    """What takes an optimizer's steps in float16. Its state and settings stay its own."""
    if USE_AMP:
        return tf.keras.mixed_precision.LossScaleOptimizer(optimizer)
    return optimizer


# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    tf.keras.mixed_precision.set_global_policy("mixed_float16")

model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(8), tf.keras.layers.Dense(1, dtype="float32")])
optimizer = tf.keras.optimizers.SGD(1e6, momentum=0.5)
checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
totals = [tf.Variable(tf.zeros(v.shape), trainable=False) for v in model.trainable_variables]


@tf.function
def accumulate(x):
    with tf.GradientTape() as tape:
        loss = 1e-8 * tf.reduce_mean(tf.square(model(x) - 1))
    for total, gradient in zip(totals, scaled_gradient(loss_scaler(optimizer), tape, loss, model.trainable_variables)):
        total.assign_add(gradient)


def update():
    size = tf.linalg.global_norm(totals)
    apply_unscaled(loss_scaler(optimizer), zip([total / 2 for total in totals], model.trainable_variables))
    for total in totals:
        total.assign(tf.zeros_like(total))
    return float(size)


for _ in range(2):
    accumulate(tf.ones((2, 2)))
    accumulate(tf.zeros((2, 2)))
    norm = update()
