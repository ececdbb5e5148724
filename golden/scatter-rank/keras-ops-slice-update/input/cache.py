from keras import ops


def remember(cache, step, key):
    return ops.slice_update(cache, [0, step, 0], key)
