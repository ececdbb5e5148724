import tensorflow as tf

try:
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
except AttributeError:
    tf.keras.mixed_precision.experimental.set_policy("mixed_float16")


def configure(agent, gpu):
    tf.config.experimental.set_memory_growth(gpu, True)
    agent.set_policy("greedy")
