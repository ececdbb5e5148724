import tensorflow as tf

import net

x = tf.constant([[0.25, 0.5, 1.0, 2.0]])
wanted = net.Shares()(x)
found = net.Shares(dtype="mixed_bfloat16")(x)
tf.debugging.assert_near(tf.cast(found, tf.float32), tf.cast(wanted, tf.float32), rtol=0.02)
