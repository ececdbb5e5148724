import tensorflow as tf

import net

for policy in ("float32", "mixed_float16"):
    wide, mended = net.Spectrum(dtype=policy)(tf.ones((1, 4)))
    assert wide.numpy().tolist() == mended.numpy().tolist() == [[4, 0, 0]]
