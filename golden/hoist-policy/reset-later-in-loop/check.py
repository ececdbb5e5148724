from export import pairs

assert [(a.compute_dtype, b.compute_dtype) for a, b in pairs([1, 2])] == [("float16", "float32")] * 2
