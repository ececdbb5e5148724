import tensorflow as tf


class Agent:
    def __init__(self, model=None):
        self.value_weight = 0.5
        if model is not None:
            model.compile("adam", [self.policy_loss, self.value_loss])

    def policy_loss(self, chosen, probabilities):
        return -tf.reduce_sum(chosen * tf.math.log(probabilities + 1e-8), axis=-1)

    def value_loss(self, returns, values):
        return self.value_weight * tf.square(returns - values)


def main():
    state = tf.keras.Input((4,))
    heads = [tf.keras.layers.Dense(2, dtype="float32")(state) for _ in range(2)]
    Agent(tf.keras.Model(state, heads))
