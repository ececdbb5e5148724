import tensorflow as tf


def build():
    return tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(8)])


def main():
    models = [build()]
    for _ in range(2):
        tf.keras.backend.clear_session()
        models.append(build())
    return models


if __name__ == "__main__":
    trained = main()
