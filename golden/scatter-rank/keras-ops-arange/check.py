from keras import ops

from prefix import mark_prefix

assert mark_prefix(ops.zeros((3,)), 2).numpy().tolist() == [1.0, 1.0, 0.0]
