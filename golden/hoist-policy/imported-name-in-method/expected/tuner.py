from tensorflow.keras.layers import Dense
from tensorflow.keras.mixed_precision import set_global_policy as use_policy


class Tuner:
    def candidates(self, widths):
        use_policy("mixed_float16")
        for width in widths:
            print("trying", width)
            yield Dense(width)
