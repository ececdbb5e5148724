import tensorflow as tf

import start

assert tf.keras.mixed_precision.global_policy().name == "mixed_float16", start
