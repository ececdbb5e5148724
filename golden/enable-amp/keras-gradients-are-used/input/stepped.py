import tensorflow as tf


class Regressor(tf.keras.Sequential):
    def train_step(self, x):
        with tf.GradientTape() as tape:
            loss = 1e-8 * tf.reduce_mean(tf.square(self(x) - 1))
        grads = tape.gradient(loss, self.trainable_variables)
        grads = [tf.clip_by_norm(g, 1e-8) for g in grads]
        self.optimizer.apply_gradients(zip(grads, self.trainable_variables))
        return {"norm": tf.linalg.global_norm(grads)}


model = Regressor([tf.keras.Input((2,)), tf.keras.layers.Dense(8), tf.keras.layers.Dense(1)])
model.compile(tf.keras.optimizers.SGD(1e7), run_eagerly=True)
norm = model.fit(tf.ones((4, 2)), batch_size=2, verbose=0).history["norm"][-1]
