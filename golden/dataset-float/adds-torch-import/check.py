import peek

assert peek.loss.isfinite()
assert list(peek.names) == ["cloud-0", "cloud-1"]
