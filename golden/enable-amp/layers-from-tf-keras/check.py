import run

assert run.model.layers[0].compute_dtype == "bfloat16"
