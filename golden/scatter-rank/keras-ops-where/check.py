from negatives import cleared

assert cleared.numpy().tolist() == [[1.0, 0.0, 0.0], [0.0, 5.0, 6.0]]
