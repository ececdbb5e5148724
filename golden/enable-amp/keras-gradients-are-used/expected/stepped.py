import tensorflow as tf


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


# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    tf.keras.mixed_precision.set_global_policy("mixed_float16")


class Regressor(tf.keras.Sequential):
    def train_step(self, x):
        with tf.GradientTape() as tape:
            loss = 1e-8 * tf.reduce_mean(tf.square(self(x) - 1))
        grads = scaled_gradient(self.optimizer, tape, loss, self.trainable_variables)
        grads = [tf.clip_by_norm(g, 1e-8) for g in grads]
        apply_unscaled(self.optimizer, zip(grads, self.trainable_variables))
        return {"norm": tf.linalg.global_norm(grads)}


model = Regressor([tf.keras.Input((2,)), tf.keras.layers.Dense(8), tf.keras.layers.Dense(1, dtype="float32")])
model.compile(tf.keras.optimizers.SGD(1e7), run_eagerly=True)
norm = model.fit(tf.ones((4, 2)), batch_size=2, verbose=0).history["norm"][-1]
