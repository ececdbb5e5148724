from keras import ops
from nets import Attend

weights = Attend(dtype="mixed_float16")(ops.ones((2, 2)), ops.ones((2, 2)))
assert ops.all(ops.isfinite(weights))
