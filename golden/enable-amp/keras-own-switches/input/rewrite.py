import argparse

import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
args = parser.parse_args()
tf.config.optimizer.set_experimental_options({"auto_mixed_precision": args.amp})
model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
model.compile("sgd", "mse")
model.fit(tf.ones((2, 2)), tf.ones((2, 1)))
