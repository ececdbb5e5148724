from late import model

assert "LossScale" in type(model.optimizer).__name__
assert [layer.compute_dtype for layer in model.layers] == ["float16", "float32"]
