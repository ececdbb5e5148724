from tensorflow.keras.layers import Dense
from tensorflow.keras.mixed_precision import set_global_policy as use_policy


class Tuner:
    def candidates(self, widths):
        for width in widths:
            print("trying", width)
            use_policy("mixed_float16")
            yield Dense(width)
