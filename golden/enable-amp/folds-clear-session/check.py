import runpy

import folds

assert folds.build().layers[0].compute_dtype == "float32"
trained = runpy.run_path("folds.py", run_name="__main__")["trained"]
assert [model.layers[0].compute_dtype for model in trained] == ["float16"] * 3
