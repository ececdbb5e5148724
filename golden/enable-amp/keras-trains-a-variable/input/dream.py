import keras
import tensorflow as tf

net = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")])
image, offset = tf.Variable(tf.ones((1, 2))), tf.Variable(1.0)
painter, shifter = keras.optimizers.SGD(), keras.optimizers.SGD()


def score(picture):
    return tf.reduce_mean(net(picture))


with tf.GradientTape() as tape:
    loss = score(image)
painter.apply_gradients([(tape.gradient(loss, image), image)])
with tf.GradientTape() as tape:
    error = offset**2
shifter.apply_gradients([(tape.gradient(error, offset), offset)])
