from shared import mixed_precision

mixed_precision.set_global_policy("mixed_float16")
