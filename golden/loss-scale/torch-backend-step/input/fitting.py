import keras

keras.config.set_dtype_policy("mixed_float16")


class Fitted(keras.Model):
    def train_step(self, batch):
        self.compute_loss(y=batch[1], y_pred=self(batch[0])).backward()
        self.optimizer.apply([w.value.grad for w in self.weights], self.weights)
