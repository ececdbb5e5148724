from retry import search

assert [layer.compute_dtype for layer in search(2)] == ["float16", "float16"]
