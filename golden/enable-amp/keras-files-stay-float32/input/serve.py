import tensorflow as tf


class Net(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = tf.keras.layers.Dense(2), tf.keras.layers.Dense(1)

    def call(self, x):
        return self.out(self.hidden(x))


net = Net()
net.compile("sgd", "mse", run_eagerly=True)
net.fit(tf.ones((2, 2)), tf.ones((2, 1)), verbose=0)
net.export("served")
