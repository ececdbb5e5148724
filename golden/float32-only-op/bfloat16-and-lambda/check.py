import tensorflow as tf

import net

for layer in (net.cosines, net.LogFactorial(), net.Gain()):
    try:
        layer(tf.ones((1, 4)))
    except (ValueError, TypeError, tf.errors.OpError) as error:
        assert "bfloat16" in str(error).lower()
    else:
        raise AssertionError(f"{layer} ran")
