import sys


def with_keras():
    import tensorflow as tf

    model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
    model.compile("sgd", "mse")
    model.fit(tf.ones((2, 2)), tf.ones((2, 1)))


if __name__ == "__main__":
    if "--keras" in sys.argv:
        with_keras()
    else:
        print("baseline")
