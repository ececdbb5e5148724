import tensorflow as tf

import net

for layer in (net.cosines, net.LogFactorial()):
    assert layer(tf.ones((1, 4))).shape == (1, 4)
try:
    net.Gain()(tf.ones((1, 4)))
except (ValueError, TypeError, tf.errors.OpError) as error:
    assert "bfloat16" in str(error).lower()
else:
    raise AssertionError("the reported hazard should still be there")
