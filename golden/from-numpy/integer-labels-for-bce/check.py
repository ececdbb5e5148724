from coin import loss

assert loss.isfinite()
