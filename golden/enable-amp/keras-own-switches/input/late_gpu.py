import os
import sys

import tensorflow as tf


def main():
    os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[1]
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
    model.compile("sgd", "mse")
    model.fit(tf.ones((2, 2)), tf.ones((2, 1)))


if __name__ == "__main__":
    main()
