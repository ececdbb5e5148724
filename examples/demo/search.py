import numpy as np
from losses import squared_error, without_outliers
from models import regressor
from tensorflow.keras import mixed_precision

features = np.random.rand(64, 6).astype("float32")
prices = 1000 * features.sum(axis=1, keepdims=True)

for width in (8, 16):
    mixed_precision.set_global_policy("mixed_float16")
    model = regressor(width)
    model.compile("adam", loss=squared_error)
    model.fit(features, prices, verbose=0)
    errors = abs(model(features) - prices)[:, 0]
    print(width, float(without_outliers(errors, 4000.0).numpy().mean()))
