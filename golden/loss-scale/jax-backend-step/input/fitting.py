import keras
import numpy as np
from jax import value_and_grad

keras.config.set_dtype_policy("mixed_float16")


class Fitted(keras.Sequential):
    def error(self, weights, x, y):
        guess, _ = self.stateless_call(weights, [], x)
        return ((guess - y) ** 2).mean()

    def train_step(self, state, batch):
        weights, fixed, slots, metrics = state
        differentiate = value_and_grad(self.error)
        loss, gradients = differentiate(weights, *batch)
        weights, slots = self.optimizer.stateless_apply(slots, gradients, weights)
        return {"own": loss}, (weights, fixed, slots, metrics)


keras.utils.set_random_seed(0)
x = np.random.randn(16, 2).astype("float32")
model = Fitted([keras.Input((2,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.2), "mse")
history = model.fit(x, 0.3 * x[:, :1], epochs=20, verbose=0).history
