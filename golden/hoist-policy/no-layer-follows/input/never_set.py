import keras

policy = keras.mixed_precision.Policy("mixed_float16")
print(policy.compute_dtype)
model = keras.Sequential([keras.layers.Dense(4)])
