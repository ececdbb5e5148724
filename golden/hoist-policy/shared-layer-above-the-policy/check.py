import main

assert main.ACTIVATION.compute_dtype == "float16"
