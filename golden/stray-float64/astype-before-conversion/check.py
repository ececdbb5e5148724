from audio import filtered

assert filtered([[1, 2, 3]]).shape == (1, 2)
