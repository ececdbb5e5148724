import keras
from tensorflow.keras import mixed_precision

# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    mixed_precision.set_global_policy("mixed_float16")

model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit([[1.0]], [[1.0]])
