from tensorflow.keras import backend

from surrogate import surrogate

backend.set_floatx("float64")
surrogate().compile("adam", "mse")
