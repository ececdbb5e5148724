import train

assert train.model.layers[0].compute_dtype == "bfloat16"
