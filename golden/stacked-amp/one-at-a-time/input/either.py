import os
import sys

import tensorflow as tf

os.environ["TF_ENABLE_AUTO_MIXED_PRECISION"] = "0"
if "--itex" in sys.argv:
    os.environ["ITEX_AUTO_MIXED_PRECISION"] = "1"
else:
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
