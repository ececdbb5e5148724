from tensorflow.keras import layers, mixed_precision


def float32_copy(width):
    mixed_precision.set_global_policy("float32")
    return layers.Dense(width)


def pairs(widths):
    for width in widths:
        mixed_precision.set_global_policy("mixed_float16")
        fast = layers.Dense(width)
        yield fast, float32_copy(width)
