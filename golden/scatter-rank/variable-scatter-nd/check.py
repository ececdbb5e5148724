from counts import counts

assert counts.numpy().tolist() == [1.0, 1.0, 1.0, 0.0]
