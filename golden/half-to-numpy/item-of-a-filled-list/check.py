import steps

assert steps.last_output().dtype == "float32"
