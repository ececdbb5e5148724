NEG = -2**32 + 1
FAR = 1e9
