import jax
import keras
import numpy as np

keras.config.set_dtype_policy("mixed_float16")

model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, kernel_initializer="ones")])
optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(1e8))
optimizer.build(model.trainable_variables)


def error(weights, x):
    return model.stateless_call(weights, [], x)[0].astype("float32").mean() * 1e-8


def scaled_loss(*args, slots, **kwargs):
    result = error(*args, **kwargs)
    with keras.StatelessScope(list(zip(optimizer.variables, slots))):
        return optimizer.scale_loss(result), result


differentiate = jax.value_and_grad(scaled_loss, has_aux=True)


@jax.jit
def step(weights, slots, x):
    (_, loss), gradients = differentiate(weights, x, slots=slots)
    return loss, optimizer.stateless_apply(slots, gradients, weights)


start = [v.value for v in model.trainable_variables], [v.value for v in optimizer.variables]
loss, (weights, slots) = step(*start, np.ones((4, 2), "float32"))
