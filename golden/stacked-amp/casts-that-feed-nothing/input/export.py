import numpy as np
import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
net = tf.keras.layers.Dense(2)
np.save("codes.npy", net(tf.ones((1, 2))).numpy().astype("float16"))
