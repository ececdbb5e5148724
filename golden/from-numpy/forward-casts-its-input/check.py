from tolerant import result

assert result.shape == (2, 1)
