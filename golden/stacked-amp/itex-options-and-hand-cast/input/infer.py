import tensorflow as tf

import tuning

tuning.switch_on()
tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
net = tf.keras.applications.ResNet50()
net(tf.cast(tf.ones((1, 224, 224, 3)), tf.bfloat16))
