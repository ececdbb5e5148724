import tensorflow as tf

import net

x = tf.constant([[0.25, 0.5, 1.0, 2.0]])
wanted = net.Attend()(x)
tf.debugging.assert_near(net.Attend(dtype="mixed_float16")(x), wanted)
tf.keras.backend.set_floatx("float64")
assert net.Attend(dtype="float64")(x).dtype == tf.float64
