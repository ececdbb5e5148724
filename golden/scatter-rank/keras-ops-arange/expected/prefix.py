from keras import ops


def mark_prefix(row, length):
    steps = ops.arange(length)
    return ops.scatter_update(row, ops.reshape(steps, [-1, 1]), ops.ones((length,)))
