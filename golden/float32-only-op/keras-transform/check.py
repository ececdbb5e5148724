import tensorflow as tf

import net

net.Spectrum()(tf.ones((1, 4)))
try:
    net.Spectrum(dtype="mixed_float16")(tf.ones((1, 4)))
except ValueError as error:
    assert "float32" in str(error)
else:
    raise AssertionError("the hazard should still be there")
