from ready import results

assert all(result.numpy().tolist() == [1.0, 1.0, 0.0, 0.0] for result in results)
