import keras
import tf_keras

keras.mixed_precision.set_global_policy("mixed_float16")
model = tf_keras.Sequential([tf_keras.layers.Dense(4)])
model.compile("sgd", "mse")
