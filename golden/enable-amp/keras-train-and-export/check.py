import train

assert train.model.layers[0].compute_dtype == "bfloat16"
assert train.picture.get_array().dtype == "float32"
