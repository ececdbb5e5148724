import dynamics as d
import numpy as np
import tensorflow as tf


def results():
    layers = [d.Decay(0.999), d.Total(), d.Scanned(), d.Remainder(), d.Formula("(1 + u) - 1")]
    x = tf.ones((1, 300))
    return [layer(x) for layer in (*layers, d.Centred(), d.Scaled())]


wanted = results()
tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
mixed = results()
for got, expected in zip(mixed, wanted, strict=True):
    np.testing.assert_allclose(tf.cast(got, tf.float32), expected, rtol=0.01)
assert [result.dtype for result in mixed[-2:]] == [tf.bfloat16] * 2
