import keras

import memory


def trials(count):
    seen = []
    while len(seen) < count:
        keras.mixed_precision.set_global_policy("mixed_float16")
        seen.append(keras.layers.Dense(1).compute_dtype)
        memory.release()
    return seen
