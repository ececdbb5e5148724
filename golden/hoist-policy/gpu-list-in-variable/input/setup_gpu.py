import tensorflow as tf

accelerators = tf.config.experimental.list_physical_devices("GPU")
for device in accelerators:
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    print("using", device.name)
