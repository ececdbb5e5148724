from keras import ops


def mark_prefix(row, length):
    steps = ops.arange(length)
    return ops.scatter_update(row, steps, ops.ones((length,)))
