import tensorflow as tf

# Set this to False to compute in float32.
USE_AMP = True


def build():
    return tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(8)])


def main():
    models = [build()]
    for _ in range(2):
        policy = tf.keras.mixed_precision.global_policy()
        tf.keras.backend.clear_session()
        tf.keras.mixed_precision.set_global_policy(policy)
        models.append(build())
    return models


if __name__ == "__main__":
    if USE_AMP:
        tf.keras.mixed_precision.set_global_policy("mixed_float16")
    trained = main()
