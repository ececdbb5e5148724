import tensorflow as tf

for stage in range(3):
    if stage > 0:
        tf.keras.mixed_precision.set_global_policy("mixed_float16")
    print(tf.keras.layers.Dense(4).dtype_policy)
