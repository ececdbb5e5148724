import keras
import tensorflow as tf

import net

x = tf.constant([[0.25, 0.5, 1.0, 2.0]])
tf.debugging.assert_near(net.Shift(dtype="mixed_bfloat16")(x), net.Shift()(x))
keras.backend.set_floatx("float64")
assert net.Shift(dtype="float64")(x).dtype == tf.float64
