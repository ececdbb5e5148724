from seeds import ensemble

assert ensemble([1], False)[0].compute_dtype == "float32"
assert ensemble([1], True)[0].compute_dtype == "bfloat16"
