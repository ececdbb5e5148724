import keras

keras.mixed_precision.set_global_policy(keras.mixed_precision.Policy("bfloat16"))
keras.Sequential([keras.layers.Dense(1)]).compile("adam", "mse")
