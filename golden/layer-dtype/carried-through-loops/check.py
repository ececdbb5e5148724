import numpy as np
import tensorflow as tf

import loops

tf.keras.mixed_precision.set_global_policy("mixed_float16")
for layer in (loops.Folded(), loops.Counted(), loops.Mapped()):
    np.testing.assert_allclose(layer(tf.fill((3, 2), 2.0)), [12, 12])
