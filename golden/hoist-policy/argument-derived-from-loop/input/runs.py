import tensorflow as tf


def run_all(configs):
    for config in configs:
        bits = config["precision"]
        policy = tf.keras.mixed_precision.Policy(f"mixed_{bits}")
        tf.keras.mixed_precision.set_global_policy(policy)
        yield tf.keras.layers.Dense(config["width"])
