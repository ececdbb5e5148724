import tensorflow as tf
from tensorflow import keras


class Duel(keras.Model):
    def __init__(self):
        super().__init__()
        self.maker = keras.Sequential([keras.Input((2,)), keras.layers.Dense(8), keras.layers.Dense(2, dtype="float32")])
        self.judge = keras.Sequential([keras.Input((2,)), keras.layers.Dense(8), keras.layers.Dense(1, dtype="float32")])

    def compile(self, maker_optimizer, judge_optimizer):
        super().compile()
        self.maker_optimizer = maker_optimizer
        self.judge_optimizer = judge_optimizer

    def penalty(self, between):
        with tf.GradientTape() as tape:
            tape.watch(between)
            score = self.judge(between)
        return tf.reduce_mean((tf.norm(tape.gradient(score, between), axis=1) - 1.0) ** 2)

    def train_step(self, real):
        with tf.GradientTape() as first, tf.GradientTape() as second:
            fake = self.maker(tf.ones_like(real))
            maker_loss = -tf.reduce_mean(self.judge(fake))
            judge_loss = -maker_loss - tf.reduce_mean(self.judge(real))
            judge_loss += self.penalty((real + fake) / 2)
            scaled_loss_1 = self.maker_optimizer.get_scaled_loss(maker_loss)
            scaled_loss_2 = self.judge_optimizer.get_scaled_loss(judge_loss)
        for_maker = self.maker_optimizer.get_unscaled_gradients(first.gradient(scaled_loss_1, self.maker.trainable_weights))
        for_judge = self.judge_optimizer.get_unscaled_gradients(second.gradient(scaled_loss_2, self.judge.trainable_weights))
        self.maker_optimizer.apply_gradients(zip(for_maker, self.maker.trainable_weights))
        self.judge_optimizer.apply_gradients(zip(for_judge, self.judge.trainable_weights))
        return {"judge": judge_loss}


def train(data, policy="mixed_float16"):
    keras.mixed_precision.set_global_policy(policy)
    keras.utils.set_random_seed(0)
    duel = Duel()
    duel.compile(keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.01)), keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.01)))
    duel.fit(data, batch_size=4, epochs=10, verbose=0)
    return duel
