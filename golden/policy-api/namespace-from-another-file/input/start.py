from shared import mixed_precision

mixed_precision.set_policy("mixed_float16")
