from ragged import batch

assert batch.tolist() == [1.0, 1.0, 1.0]
