from plants import loss

assert loss.isfinite()
